"""One small application for each library. `application.py` has their protocol."""
