"""Stock cluster clients under failovers: `gaps` times them, and `soak` checks their safety."""
