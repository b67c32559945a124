<?php
// Predis through Sentinel. As in a web request, each step has a new client, which reads from a
// replica until it first writes.

error_reporting(E_ALL & ~E_DEPRECATED);
require 'Predis/Autoloader.php';
Predis\Autoloader::register();

const PATIENCE_SECONDS = 10;

$sentinels = array_map(fn ($address) => "tcp://$address", explode(',', getenv('SENTINELS')));
$options = ['replication' => 'sentinel', 'service' => 'mymaster', 'parameters' => ['database' => 1]];
$previous = null;
while (($line = fgets(STDIN)) !== false) {
    $step = (int) $line;
    $client = new Predis\Client($sentinels, $options);
    try {
        $deadline = time() + PATIENCE_SECONDS;
        while ($previous !== null && $client->mget("a:$previous", "b:$previous") !== ["$previous", "$previous"]) {
            if (time() > $deadline) {
                throw new LogicException("the writes of step $previous are gone");
            }
            usleep(10_000);
        }
        $client->mset(["a:$step" => $step, "b:$step" => $step]);
        $previous = $step;
        echo "ok\n";
    } catch (Predis\CommunicationException $error) {
        fwrite(STDERR, "{$error->getMessage()}\n");
        echo "interrupted\n";
    }
}
