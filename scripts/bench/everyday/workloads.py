"""The workloads. Each keeps its data at about the size that it starts with."""

from hashlib import sha1

from .traffic import CONNECTIONS, Workload

UNLOCK = """if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end
return 0"""
TOKEN_BUCKET = """local bucket = redis.call('HMGET', KEYS[1], 'tokens', 'time')
local now, rate, burst = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local passed = math.max(0, now - (tonumber(bucket[2]) or 0))
local tokens = math.min(burst, (tonumber(bucket[1]) or burst) + passed * rate)
local allowed = tokens >= 1 and 1 or 0
redis.call('HSET', KEYS[1], 'tokens', tokens - allowed, 'time', now)
redis.call('EXPIRE', KEYS[1], 600)
return {allowed, math.floor(tokens)}"""
EDIT_CART = """local cart = cjson.decode(redis.call('GET', KEYS[1]))
cart.items[1].count = tonumber(ARGV[1])
cart.changes = cart.changes + 1
redis.call('SET', KEYS[1], cjson.encode(cart))
return cart.changes"""
ADMIT = """redis.call('ZADD', KEYS[1], 'NX', ARGV[1], ARGV[2])
local first = redis.call('ZRANGE', KEYS[1], 0, 0)[1]
redis.call('ZREM', KEYS[1], first)
redis.call('SET', KEYS[1] .. ':' .. first, 1, 'PX', 500)
return first"""
CART = (
    '{"user":<serial>,"changes":0,"currency":"EUR","note":"<text:20:60>","items":['
    '{"sku":"<text:8:8>","count":1,"price":19.9},{"sku":"<text:8:8#2>","count":2,"price":5}]}'
)
PROFILE = (
    "name <text:6:16> email <text:12:24> city <text:4:12> visits <any:1000> seen <any:10000000>"
)

#: The members of each collection, and how many such collections there are.
SIZES = {5: 200_000, 100: 10_000, 500: 2_000, 100_000: 10}


def evalsha(script: str) -> str:
    return f"EVALSHA {sha1(script.encode()).hexdigest()} 1"


def cache(size: str, least: int, most: int, keys: int) -> Workload:
    write = f"<text:{least}:{most}> EX <any:3000:3600>"
    return Workload(
        f"Cache of {size} values",
        {f"GET page:<skewed:{keys}>": 9, f"SET page:<skewed:{keys}> {write}": 1},
        {f"SET page:<serial> {write}": keys},
        shape=f"{size} strings with a deadline",
    )


def collections(name: str, shape: str, add: str, steps: dict[str, int]) -> list[Workload]:
    """One for each size. `@` stands for the key, and `$` for the member's number."""
    return [
        Workload(
            f"{name} of {size:,}",
            {
                step.replace("@", f"<skewed:{keys}>").replace("$", f"<any:{size}>"): weight
                for step, weight in steps.items()
            },
            {
                add.replace("@", f"<serial:%:{keys}>").replace("$", f"<serial:/:{keys}>"): keys
                * size
            },
            shape=f"{shape} of {size:,}",
        )
        for size, keys in SIZES.items()
    ]


SESSIONS = [
    Workload(
        "Sessions of 1 KB",
        {
            "GET session:<skewed:200000>": 7,
            "SET session:<skewed:200000> <text:800:1200> EX 1800": 3,
        },
        {"SET session:<serial> <text:800:1200> EX 1800": 200_000},
    ),
    Workload(
        "Sessions renewed as they are read",
        {"GETEX session:<skewed:500000> EX 1800": 1},
        {"SET session:<serial> <text:200:400> EX 1800": 500_000},
        shape="300-byte strings with a deadline",
    ),
    Workload(
        "Renewing deadlines",
        {"EXPIRE session:<any:1000000> <any:1800:2400>": 1},
        {"SET session:<serial> <text:20:40> EX 1800": 1_000_000},
    ),
    Workload(
        "Sessions as hashes",
        {
            "HGETALL session:<skewed:200000>; EXPIRE session:<skewed:200000> 1800": 4,
            "HSET session:<skewed:200000> seen <serial> city <text:4:12>": 1,
        },
        {f"HSET session:<serial> {PROFILE}; EXPIRE session:<serial> 1800": 200_000},
        shape="Sessions as hashes",
    ),
]
CACHES = [
    cache("100-byte", 80, 120, 1_000_000),
    cache("1 KB", 800, 1200, 200_000),
    cache("10 KB", 8000, 12_000, 20_000),
    Workload(
        "Cache with invalidation",
        {
            "GET row:<skewed:500000>": 6,
            "SET row:<skewed:500000> <text:100:600> EX <any:600:3600>": 3,
            "DEL row:<skewed:500000>": 1,
        },
        {"SET row:<serial> <text:100:600> EX <any:600:3600>": 500_000},
    ),
    Workload(
        "Reading ten keys at once",
        {"MGET" + "".join(f" {{shop:<skewed:50000>}}:{n}" for n in range(10)): 1},
        {"SET {shop:<serial:/:10>}:<serial:%:10> <text:80:120>": 500_000},
    ),
]
LOCKS = [
    Workload("Locks that expire", {"SET lock:<any:1000000> <text:20:20> NX PX 500": 1}),
    Workload(
        "Locks released by a script",
        {
            "SET lock:<skewed:1000000> <text:20:20> NX PX 30000;"
            f"{evalsha(UNLOCK)} lock:<skewed:1000000> <text:20:20>": 1
        },
        scripts=(UNLOCK,),
    ),
    Workload(
        "Holding seats in a hash",
        {
            "HSETNX hall:<skewed:2000> seat:<any:500> user:<any:1000000>": 3,
            "HDEL hall:<skewed:2000> seat:<any:500>": 1,
        },
        {"HSET hall:<serial:%:2000> seat:<serial:/:2000> user:<any:1000000>": 750_000},
    ),
]
WINDOW = "window:<skewed:100000>"
RATE_LIMITERS = [
    Workload(
        "Rate limit, fixed window",
        {"MULTI; INCR rate:<skewed:1000000>; EXPIRE rate:<skewed:1000000> 60; EXEC": 1},
        {"SET rate:<serial> 1 EX 60": 1_000_000},
    ),
    Workload(
        "Rate limit, sliding window",
        {
            f"MULTI; ZREMRANGEBYSCORE {WINDOW} 0 <serial:-:20000>;"
            f"ZADD {WINDOW} <serial> <text:12:12>; ZCARD {WINDOW}; EXPIRE {WINDOW} 60; EXEC": 1
        },
    ),
    Workload(
        "Rate limit, token bucket script",
        {f"{evalsha(TOKEN_BUCKET)} bucket:<skewed:200000> <serial> 0.001 100": 1},
        {"HSET bucket:<serial> tokens 100 time 0": 200_000},
        scripts=(TOKEN_BUCKET,),
    ),
]
COUNTERS = [
    Workload(
        "Counters",
        {"INCRBY views:<skewed:1000000> <any:10>": 4, "GET views:<skewed:1000000>": 1},
        {"SET views:<serial> <any:100000>": 1_000_000},
        shape="Counters",
    ),
    *collections(
        "Counters in hashes",
        "Hashes",
        "HSET stats:@ metric:$ <any:100000>",
        {"HINCRBY stats:@ metric:$ 1": 4, "HGET stats:@ metric:$": 1},
    ),
    Workload(
        "Distinct visitors",
        {"PFADD visitors:<skewed:1000> user:<any:10000000>": 50, "PFCOUNT visitors:<any:1000>": 1},
        {"PFADD visitors:<skewed:1000> user:<serial>": 500_000},
    ),
    Workload(
        "Active users in bitmaps",
        {
            "SETBIT active:<skewed:365> <any:1000000> 1": 3,
            "GETBIT active:<any:365> <any:1000000>": 1,
        },
        {"SETBIT active:<serial> 999999 1": 365},
    ),
]
SETS = [
    *collections(
        "Sets",
        "Sets",
        "SADD follows:@ user:$",
        {"SISMEMBER follows:@ user:$": 3, "SREM follows:@ user:$; SADD follows:@ user:$": 1},
    ),
    Workload(
        "Sets of 500 integers",
        {
            "SISMEMBER likes:<skewed:2000> 7<any:500>": 3,
            "SREM likes:<skewed:2000> 7<any:500>; SADD likes:<skewed:2000> 7<any:500>": 1,
        },
        {"SADD likes:<serial:%:2000> 7<serial:/:2000>": 1_000_000},
        shape="Sets of 500 integers",
    ),
]
LEADERBOARDS = collections(
    "Leaderboards",
    "Sorted sets",
    "ZADD board:@ <any:10000> player:$",
    {
        "ZINCRBY board:@ <any:1:100> player:$": 5,
        "ZREVRANK board:@ player:$": 3,
        "ZSCORE board:@ player:$": 1,
        "ZREVRANGE board:@ 0 9 WITHSCORES": 1,
    },
)
QUEUE, WORKER = "{jobs:<skewed:200>}", "{jobs:<connection>}"
QUEUES = [
    Workload(
        "Job queues of 500",
        {f"LPUSH {QUEUE} <text:150:250>; RPOP {QUEUE}": 1},
        {"LPUSH {jobs:<serial:%:200>} <text:150:250>": 100_000},
    ),
    Workload(
        "Job queues of 100,000",
        {"RPUSH jobs:<any:4> <text:150:250>; BLPOP jobs:<any:4> 1": 1},
        {"RPUSH jobs:<serial:%:4> <text:150:250>": 400_000},
        shape="Lists of 100,000 jobs",
    ),
    Workload(
        "Reliable queues",
        {
            f"LPUSH {WORKER} <text:150:250>; LMOVE {WORKER} {WORKER}:busy RIGHT LEFT;"
            f"LREM {WORKER}:busy 1 <text:150:250>": 1
        },
        {f"LPUSH {{jobs:<serial:%:{CONNECTIONS}>}}:busy <text:150:250>": 5 * CONNECTIONS},
    ),
    Workload(
        "Delayed jobs",
        {"ZADD delayed:<any:4> <serial> job:<serial>; ZPOPMIN delayed:<any:4>": 1},
        {"ZADD delayed:<serial:%:4> <serial> job:<serial>": 400_000},
    ),
]
EVENT = "type <text:4:8> user <any:1000000> detail <text:20:60>"
TASKS = "tasks:<connection>"
STREAMS = [
    Workload(
        "Capped streams",
        {
            f"XADD events:<skewed:1000> MAXLEN ~ 500 * {EVENT}": 20,
            "XREVRANGE events:<skewed:1000> + - COUNT 10": 1,
        },
        {f"XADD events:<serial:%:1000> * {EVENT}": 500_000},
        shape="Streams of 500",
    ),
    Workload(
        "Streams with groups",
        {
            f"XADD {TASKS} MAXLEN ~ 1000 <serial>-0 {EVENT};"
            f"XREADGROUP GROUP workers me COUNT 10 STREAMS {TASKS} >;"
            f"XACK {TASKS} workers <serial>-0": 1
        },
        {"XGROUP CREATE tasks:<serial> workers $ MKSTREAM": CONNECTIONS},
    ),
]
ACCOUNT = "{user:<skewed:200000>}"
TRANSACTIONS = [
    Workload(
        "Transfers in a transaction",
        {f"MULTI; DECRBY {ACCOUNT}:cash <any:100>; INCRBY {ACCOUNT}:saved <any:100>; EXEC": 1},
        {"MSET {user:<serial>}:cash 100000 {user:<serial>}:saved 0": 200_000},
    ),
    Workload(
        "Optimistic updates",
        {f"WATCH {ACCOUNT}; GET {ACCOUNT}; MULTI; SET {ACCOUNT} <text:80:120>; EXEC": 1},
        {"SET {user:<serial>} <text:80:120>": 200_000},
    ),
]
SCRIPTS = [
    Workload(
        "A script that edits JSON",
        {f"{evalsha(EDIT_CART)} cart:<skewed:100000> <any:10>": 1},
        {f"SET cart:<serial> {CART}": 100_000},
        scripts=(EDIT_CART,),
    ),
    Workload(
        "A waiting room's script",
        {f"{evalsha(ADMIT)} {{room:<any:4>}} <serial> visitor:<serial>": 1},
        {"ZADD {room:<serial:%:4>} <serial> visitor:<serial>": 400_000},
        scripts=(ADMIT,),
    ),
]
FAN_OUT = [
    Workload(
        "Fan-out to feeds of 100",
        {
            "LPUSH feed:<any:10000> post:<serial>; LTRIM feed:<any:10000> 0 99": 5,
            "LRANGE feed:<skewed:10000> 0 19": 1,
        },
        {"LPUSH feed:<serial:%:10000> post:1700000<serial>": 1_000_000},
        shape="Lists of 100",
    ),
    Workload(
        "Fan-out to 10 subscribers",
        {"PUBLISH room:<skewed:5> <text:80:120>": 1},
        subscriptions=tuple(f"SUBSCRIBE room:{n % 5}" for n in range(50)),
    ),
]
WORKLOADS = [
    *SESSIONS,
    *CACHES,
    *LOCKS,
    *RATE_LIMITERS,
    *COUNTERS,
    *SETS,
    *LEADERBOARDS,
    *QUEUES,
    *STREAMS,
    *TRANSACTIONS,
    *SCRIPTS,
    *FAN_OUT,
]
