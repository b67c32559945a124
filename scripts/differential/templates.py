"""The commands to send, in the notation of `grammar`. A leading number is a weight."""

from .values import FUTURE_MS

LIFETIME = "EX $seconds | PX $millis | EXAT $at_seconds | PXAT $at_millis"
CONDITION = "[NX | XX | GT | LT]"
LIMIT = "[LIMIT $index $count]"
SIDE = "(LEFT | RIGHT)"
COMBINING = "[WEIGHTS {$weight}] [AGGREGATE (SUM | MIN | MAX | COUNT)]"
GEO_AREA = (
    "(FROMMEMBER $name | FROMLONLAT $longitude $latitude)"
    " (BYRADIUS $distance $unit | BYBOX $distance $distance $unit)"
)
GEO_DETAILS = "[WITHCOORD] [WITHDIST] [WITHHASH]"
TRIMMING = "(MAXLEN [=] $offset | MINID [=] $id)"
PREDICATE = "(EXACT $element | MATCH $name | GLOB $pattern | RE $regex)"
SENDER = "(IDMP $producer $name | IDMPAUTO $producer)"
POLYGON = "BYPOLYGON #{$longitude $latitude}"
REFERENCES = "[KEEPREF | DELREF | ACKED]"

#: Any argument of these may be dropped, doubled or replaced.
ORDINARY = f"""
6 SET $string $text [NX | XX | IFEQ $name | IFNE $name] [GET] [KEEPTTL]
3 (GET | GETDEL | STRLEN | INCR | DECR | DIGEST) $string
2 (APPEND | GETSET | SETNX) $string $text
(INCRBY | DECRBY) $string $integer
INCRBYFLOAT $string $float
(GETRANGE | SUBSTR) $string $index $index
SETRANGE $string $offset $text
MGET {{$string}}
(MSET | MSETNX) {{$string $text}}
DELEX $string [IFEQ $name | IFNE $name]
LCS $string $string [LEN] [IDX] [MINMATCHLEN $count] [WITHMATCHLEN]

(DEL | UNLINK) $key
(EXISTS | TOUCH) {{$key}}
2 (TYPE | PERSIST | TTL | PTTL | EXPIRETIME | PEXPIRETIME) $key
(RENAME | RENAMENX) $key $key
COPY $key $key [REPLACE]
(KEYS $pattern | DBSIZE | RANDOMKEY)

SETBIT $string $offset $bit
GETBIT $string $offset
BITCOUNT $string [$index $index [BYTE | BIT]]
BITPOS $string $bit [$index [$index [BYTE | BIT]]]
BITOP (AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE) $string {{$string}}
BITFIELD $string {{[OVERFLOW (WRAP | SAT | FAIL)] (SET | INCRBY) $bit_type $bit_offset $integer}}
(BITFIELD | BITFIELD_RO) $string {{GET $bit_type $bit_offset}}

8 (LPUSH | RPUSH | LPUSH | RPUSH | LPUSHX | RPUSHX) $list {{$member}}
2 (LPOP | RPOP) $list [$count]
LLEN $list
LINDEX $list $index
2 LRANGE $list $index $index
LSET $list $index $member
2 LINSERT $list (BEFORE | AFTER) $member $member
LREM $list $index $member
LTRIM $list $index $index
LPOS $list $member [RANK $index] [COUNT $count] [MAXLEN $count]
LMOVE $list $list {SIDE} {SIDE}
RPOPLPUSH $list $list
LMPOP #{{$list}} {SIDE} [COUNT $count]

6 SADD $set {{$member}}
2 SADD $set {{$offset}}
2 (SREM | SMISMEMBER) $set {{$member}}
(SCARD | SMEMBERS) $set
SISMEMBER $set $member
SMOVE $set $set $member
2 (SINTER | SUNION | SDIFF) {{$set}}
2 (SINTERSTORE | SUNIONSTORE | SDIFFSTORE) $set {{$set}}
SINTERCARD #{{$set}} [LIMIT $count]

6 (HSET | HMSET) $hash {{$member $text}}
HSETNX $hash $member $text
2 (HGET | HEXISTS | HSTRLEN) $hash $member
2 (HMGET | HDEL) $hash {{$member}}
2 (HLEN | HKEYS | HVALS | HGETALL) $hash
HINCRBY $hash $member $integer
HINCRBYFLOAT $hash $member $float
2 (HTTL | HPTTL | HEXPIRETIME | HPEXPIRETIME | HPERSIST | HGETDEL) $hash FIELDS #{{$member}}

8 ZADD $zset [NX | XX] [GT | LT] [CH] {{$score $member}}
ZADD $zset [NX | XX] [GT | LT] INCR $score $member
ZINCRBY $zset $score $member
2 (ZREM | ZMSCORE) $zset {{$member}}
(ZCARD $zset | ZSCORE $zset $member)
2 (ZRANK | ZREVRANK) $zset $member [WITHSCORE]
(ZCOUNT | ZREMRANGEBYSCORE) $zset $score_bound $score_bound
ZREMRANGEBYRANK $zset $index $index
2 (ZRANGE | ZREVRANGE) $zset $index $index [REV] [WITHSCORES] [{LIMIT}]
2 ZRANGE $zset $score_bound $score_bound BYSCORE [REV] {LIMIT} [WITHSCORES]
(ZRANGEBYSCORE | ZREVRANGEBYSCORE) $zset $score_bound $score_bound [WITHSCORES] {LIMIT}
ZRANGESTORE $zset $zset ($index $index | $score_bound $score_bound BYSCORE {LIMIT}) [REV]
(ZPOPMIN | ZPOPMAX) $zset [$count]
ZMPOP #{{$zset}} (MIN | MAX) [COUNT $count]
2 (ZUNION | ZINTER | ZDIFF) #{{$operand}} {COMBINING} [WITHSCORES]
2 (ZUNIONSTORE | ZINTERSTORE | ZDIFFSTORE) $zset #{{$operand}} {COMBINING}
ZINTERCARD #{{$operand}} [LIMIT $count]

2 PFADD $hll {{$unique}}
PFCOUNT {{$hll}}
PFMERGE $hll [{{$hll}}]

XLEN $stream
2 (XRANGE | XREVRANGE) $stream $id_bound $id_bound [COUNT $count]
XDEL $stream {{$id}}
XDELEX $stream {REFERENCES} IDS #{{$id}}
XTRIM $stream {TRIMMING} {REFERENCES}
XREAD [COUNT $count] STREAMS ($stream ($id | $ | +) | $stream $stream $id $id)
XSETID $stream $id [ENTRIESADDED $offset] [MAXDELETEDID $id]
2 XGROUP CREATE $stream $group ($id | $ | 0) [MKSTREAM] [ENTRIESREAD $count]
XGROUP (SETID $stream $group ($id | $) | DESTROY $stream $group)
XGROUP (CREATECONSUMER | DELCONSUMER) $stream $group $consumer
3 XREADGROUP GROUP $group $consumer [COUNT $count] [NOACK] STREAMS $stream (> | > | $id)
XACK $stream $group {{$id}}
XACKDEL $stream $group {REFERENCES} IDS #{{$id}}
2 XPENDING $stream $group [(- + | $id_bound $id_bound) $count [$consumer]]
XINFO (STREAM $stream [FULL [COUNT $count]] | GROUPS $stream | CONSUMERS $stream $group)
3 XNACK $stream $group (SILENT | FAIL | FATAL) IDS #{{$id}} [RETRYCOUNT $count] [FORCE] [FORCE]
XCFGSET $produced [IDMP-DURATION $offset] [IDMP-MAXSIZE $count]
XIDMPRECORD $produced $producer $name $future
XINFO STREAM $produced [FULL]

3 ARSET $array $position {{$element}}
2 ARMSET $array {{$position $element}}
2 ARINSERT $array {{$element}}
2 ARRING $array $ring {{$element}}
(ARGET | ARSEEK) $array $position
2 (ARMGET | ARDEL) $array {{$position}}
ARDELRANGE $array {{$position $position}}
ARGETRANGE $array $position $position
ARSCAN $array $position $position [LIMIT $count]
2 (ARLEN | ARCOUNT | ARNEXT | ARINFO) $array
ARLASTITEMS $array $count [REV]
2 AROP $array $position $position (SUM | MIN | MAX | AND | OR | XOR | USED | MATCH $element)
"""

#: These are only cut short or given junk, because a number that moved into another argument's
#: place could become a short lifetime or an idle time, or make the outcome arbitrary.
POSITIONAL = f"""
2 SET $string $text [NX | XX] [GET] ({LIFETIME}) [KEEPTTL]
(SETEX $string $seconds | PSETEX $string $millis) $text
GETEX $string [{LIFETIME} | PERSIST]
MSETEX #{{$string $text}} [NX | XX] [{LIFETIME} | KEEPTTL]
(EXPIRE $key $seconds | PEXPIRE $key $millis) {CONDITION} {CONDITION}
(EXPIREAT $key $at_seconds | PEXPIREAT $key $at_millis) {CONDITION}
(HEXPIRE $hash $seconds | HPEXPIRE $hash $millis) {CONDITION} FIELDS #{{$member}}
2 (HEXPIREAT $hash $at_seconds | HPEXPIREAT $hash $at_millis) {CONDITION} FIELDS #{{$member}}
HGETEX $hash [{LIFETIME} | PERSIST] FIELDS #{{$member}} [PERSIST]
2 HSETEX $hash [FNX | FXX] [{LIFETIME} | KEEPTTL] FIELDS #{{$member $text}} [FXX]

SRANDMEMBER $set [$draws]
HRANDFIELD $hash [$draws [WITHVALUES]]
ZRANDMEMBER $zset [$draws [WITHSCORES]]

(ZLEXCOUNT | ZREMRANGEBYLEX) $lex $lex_bound $lex_bound
(ZRANGEBYLEX | ZREVRANGEBYLEX) $lex $lex_bound $lex_bound {LIMIT}
(ZRANGE | ZRANGESTORE lex:0) $lex $lex_bound $lex_bound BYLEX [REV] {LIMIT} [WITHSCORES]

(SORT | SORT_RO) $sortable {LIMIT} [ASC | DESC] [ALPHA] [{{GET $sort_get}}] [STORE $list]

3 GEOADD $geo [NX | XX] [CH] {{$longitude $latitude $name}}
(GEOPOS | GEOHASH) $geo {{$name}}
GEODIST $geo $name $name [$unit]
GEOSEARCH $geo {GEO_AREA} (ASC | DESC) [COUNT $count] {GEO_DETAILS}
GEOSEARCHSTORE geo:0 $geo {GEO_AREA} [ASC COUNT $count]
GEORADIUS $geo $longitude $latitude $distance $unit ASC {GEO_DETAILS}
GEORADIUSBYMEMBER $geo $name $distance $unit DESC {GEO_DETAILS}

6 XADD $stream [NOMKSTREAM] [{TRIMMING}] $new_id {{$name $text}}
XCLAIM $stream $group $consumer 0 {{$id}} [RETRYCOUNT $count] [FORCE] [JUSTID] [LASTID $id]
2 XREADGROUP GROUP $group $consumer [COUNT $count] CLAIM (0 | 3600000) [NOACK] STREAMS $stream >
XADD $stream {SENDER} [{SENDER}] $new_id $name $text
XAUTOCLAIM $stream $group $consumer 0 $id_bound [COUNT $count] [JUSTID]
2 ARGREP $array (- | $position) (+ | $position) {{{PREDICATE}}} [AND | OR] [NOCASE]
ARGREP $array (+ | $position) (- | $position) [WITHVALUES] [LIMIT $count] {PREDICATE}

4 (EVAL | EVAL_RO) $script 1 $key $text
"""

#: These go inside a transaction, where they answer at once.
BLOCKING = f"""
(BLPOP | BRPOP) {{$list}} $timeout
(BLMOVE $list $list {SIDE} {SIDE} | BRPOPLPUSH $list $list) $timeout
BLMPOP $timeout #{{$list}} {SIDE} [COUNT $count]
(BZPOPMIN | BZPOPMAX) {{$zset}} $timeout
BZMPOP $timeout #{{$zset}} (MIN | MAX) [COUNT $count]
XREAD BLOCK 0 STREAMS $stream ($id | $)
"""

#: These are comparable only as they stand.
EXACT = f"""
SCAN 0 COUNT 100000 [MATCH $pattern] [TYPE (string | list | set | zset | hash | stream | array)]
(SSCAN $set | ZSCAN $zset | HSCAN $hash) 0 COUNT 100000 [MATCH $pattern] [NOVALUES]
SADD unpredictable {{$unique}}
SPOP unpredictable [$count]
SPOP $set (0 | 100000 | -1 | x | 1 1)
2 ZADD $lex {{0 $member}}
XADD $produced [MAXLEN $offset] {FUTURE_MS.decode()}-* $name $name
4 XADD $produced NOMKSTREAM {SENDER} [MAXLEN $offset] * {{(a | b) $bit}}
RPUSH ordered {{$name}}
SORT (ordered | $lex) BY $sort_by {LIMIT} [ASC | DESC] [{{GET $sort_get}}]
(WATCH {{$key}} | UNWATCH | EXEC | DISCARD)
"""

#: What Valkey has and Redis lacks, and commands on which the two agree to make data for those.
VALKEY = f"""
2 SET $string $name [NX | XX | IFEQ $name] [GET]
2 DELIFEQ $string $name
(DEL | TYPE) $key
3 GEOADD $geo {{$longitude $latitude $name}}
3 GEOSEARCH $geo {POLYGON} [(ASC | DESC) [COUNT $count]] [WITHDIST] [WITHHASH]
GEOSEARCHSTORE geo:0 $geo {POLYGON} [ASC COUNT $count]
2 ZADD $zset {{$integer $member}}
HDEL $hash {{$member}}
"""
#: Where these are damaged, the errors are those of Redis.
VALKEY_EXACT = """
2 HSETEX $hash [NX | XX] [FNX | FXX] [EXAT 4000000000 | KEEPTTL] FIELDS #{$member $text}
ZSCAN $zset 0 COUNT 100000 [MATCH $pattern] NOSCORES
(SCAN | SSCAN $set | HSCAN $hash) 0 NOSCORES
"""

#: What depends on the clock or on a server's layout, so that only a replica can be compared.
REPORTED = f"""
XADD $stream [{SENDER}] [(MAXLEN ~ $count | MINID ~ $id) [LIMIT $count]] * {{$name $text}}
XTRIM $stream (MAXLEN ~ $count | MINID ~ $id) [LIMIT $count] {REFERENCES}
SPOP $set [$count]
"""
