<?php
// phpredis, as under PHP-FPM: a pool of processes, each of which serves one request at a time and
// makes a new RedisCluster for it. It only increments.

const WORKERS = 128;

function work($queue, string $seed, array $settings): never
{
    ini_set('redis.clusters.cache_slots', $settings['cache_slots'] ?? 0);
    while ($line = stream_socket_recvfrom($queue, 1024)) {
        [$number, , $key] = explode(' ', trim($line));
        try {
            $client = new RedisCluster(
                null,
                [$seed],
                $settings['timeout'] ?? 0,
                $settings['read_timeout'] ?? 0,
                $settings['persistent'] ?? false,
            );
            $result = @$client->incr($key) ?: 'false: ' . $client->getLastError();
        } catch (Exception $error) {
            $result = $error::class . ': ' . $error->getMessage();
        }
        unset($client);
        printf("%d %.6f %s\n", $number, microtime(true), strtr($result, "\n", ' '));
    }
    exit;
}

[$requests, $queue] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_SEQPACKET, 0);
for ($worker = 0; $worker < WORKERS; $worker++) {
    if (pcntl_fork() === 0) {
        fclose($requests);
        work($queue, "127.0.0.1:$argv[1]", json_decode($argv[2], true));
    }
}
echo "ready\n";
// A request that finds the backlog full is dropped, as a web server would drop it.
stream_set_blocking($requests, false);
while ($line = fgets(STDIN)) {
    if (!@fwrite($requests, $line)) {
        printf("%d %.6f the backlog is full\n", (int) $line, microtime(true));
    }
}
