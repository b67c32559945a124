"""valkey-glide-sync, with threads. It only increments."""

import os
import sys

import glide_sync as glide

from .protocol import HOST, PORT, SETTINGS, serve

# It would log to the standard output.
glide.Logger.set_logger_config(glide.LogLevel.OFF)
if seconds := SETTINGS.get("periodic_checks"):
    SETTINGS["periodic_checks"] = glide.PeriodicChecksManualInterval(seconds)
if advanced := SETTINGS.get("advanced_config"):
    SETTINGS["advanced_config"] = glide.AdvancedGlideClusterClientConfiguration(**advanced)
configuration = glide.GlideClusterClientConfiguration([glide.NodeAddress(HOST, PORT)], **SETTINGS)
client = glide.GlideClusterClient.create(configuration)
# Its core prints every failed command there.
os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())

serve(lambda _, commands: [client.incr(key) for key, _ in commands])
