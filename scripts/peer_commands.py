"""Lists the commands of a real server, from which docs/commands.md learns what is missing.

python3 -m scripts.peer_commands redis-server > tests/fixtures/commands/redis-8.8.txt
"""

import sys

from .harness.servers import running

with running(sys.argv[1:]) as server:
    names = (name.text.decode().lower() for name in server.connection.call("COMMAND LIST").items)
    print("\n".join(sorted(names)))
