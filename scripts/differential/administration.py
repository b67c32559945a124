"""The commands about a server and its clients whose replies do not depend on time or load."""

from random import Random

from ..harness.resp import Argv, words
from . import workload

CLEAN_UP = {False: ("HOTKEYS STOP", "HOTKEYS RESET"), True: ("ACL DELUSER ann", "SCRIPT FLUSH")}

REDIS = """
4 HOTKEYS START METRICS (1 (CPU | net | x) | 2 (CPU | NET) (CPU | NET) | 0 | 3) {[OPTION]}
3 HOTKEYS STOP
HOTKEYS RESET
TRIMSLOTS RANGES 1 0 5
""".replace("OPTION", "(COUNT | DURATION | SAMPLE) (0 | 60 | 64 | 65 | x) | SLOTS 1 1 | other 1")

DATABASE = "(0 | 1 | 2 | 3)"
RULE = "(alldbs | resetdbs | db=0 | DB=1,2 | db=3,0,0 | db= | db=1, | db=-1 | db=x)"
#: Nobody has this id, so that nobody is listed or killed.
NOBODY = "ID 999999999 [888888888]"
FILTER = """(
    (TYPE | NOT-TYPE) (normal | PRIMARY | slave | pubsub | x) | (USER | NOT-USER) (default | x)
    | (ADDR | NOT-LADDR | IP | NOT-IP | NAME | NOT-NAME | LIB-NAME | NOT-LIB-VER) x
    | (MAXAGE | IDLE) (0 | 5 | x) | (DB | NOT-DB) (0 | 16 | -1 | x) | SKIPME (yes | NO | x)
    | (FLAGS | NOT-FLAGS) (N | bx | Z) | (CAPA | NOT-CAPA) (r | x) | NOT-IDLE 1
)""".replace("\n", " ")
#: MOVE and COPY are left out, since Valkey does not check the database that they read.
VALKEY = f"""
3 ACL SETUSER ann reset allcommands allkeys allchannels {{{RULE}}}
3 ACL DRYRUN ann (GET k | DBSIZE | PING | FLUSHDB | FLUSHALL | WATCH k | EVAL s 0 | SPUBLISH c m)
3 ACL DRYRUN ann (SELECT {DATABASE} | SELECT x | SWAPDB {DATABASE} {DATABASE})
4 CLIENT (LIST | KILL) {NOBODY} {{{FILTER}}}
SCRIPT (LOAD return | FLUSH)
SCRIPT SHOW (63143b6f8007b98c53ca2149822777b3566f9241 | x)
BGSAVE CANCEL [x]
CLIENT CAPA {{other}}
COMMANDLOG (LEN | RESET | GET (0 | -1 | -2 | x)) (large-request | LARGE-REPLY | x)
CLUSTERSCAN 0
"""


def commands(random: Random, count: int, is_valkey: bool) -> list[Argv]:
    choices = workload.compile_all(VALKEY if is_valkey else REDIS, workload.leave_intact)
    made = [workload.command(random, choices) for _ in range(count)]
    return made + [words(line) for line in CLEAN_UP[is_valkey]]
