<?php
// Laravel with phpredis: its queue in one database, and its cache in another.
// Usage: php laravel.php [work]

use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Support\Facades\{Cache, Facade, Queue};

// Laravel 8 is older than PHP 8.2.
error_reporting(E_ALL & ~E_DEPRECATED);
require 'Illuminate/autoload.php';

const STEPS_PER_FLUSH = 25;

class Record implements Illuminate\Contracts\Queue\ShouldQueue
{
    public function __construct(private int $step, private string $part)
    {
    }

    public function handle(): void
    {
        file_put_contents(getenv('LEDGER'), "$this->step $this->part\n", FILE_APPEND);
    }
}

class Complainer extends Illuminate\Foundation\Exceptions\Handler
{
    public function report(Throwable $error): void
    {
        fwrite(STDERR, "$error\n");
    }
}

function expect(mixed $actual, mixed $expected): void
{
    if ($actual != $expected) {
        throw new LogicException('expected ' . json_encode($expected) . ', got ' . json_encode($actual));
    }
}

$app = new Illuminate\Foundation\Application(getcwd());
$app->instance('config', new Illuminate\Config\Repository([
    'database' => ['redis' => [
        'client' => 'phpredis',
        'options' => ['prefix' => 'laravel_database_'],
        'default' => ['url' => getenv('REDIS_URL')],
        'cache' => ['url' => getenv('SECOND_REDIS_URL')],
    ]],
    'cache' => ['default' => 'redis', 'stores' => [
        'redis' => ['driver' => 'redis', 'connection' => 'cache', 'lock_connection' => 'default'],
    ]],
    'queue' => ['default' => 'redis', 'connections' => [
        'redis' => ['driver' => 'redis', 'queue' => 'default', 'retry_after' => 90, 'block_for' => 1],
    ]],
]));
$app->singleton(ExceptionHandler::class, Complainer::class);
foreach (['Bus', 'Cache', 'Queue', 'Redis'] as $part) {
    $app->register("Illuminate\\$part\\{$part}ServiceProvider");
}
Facade::setFacadeApplication($app);

if (($argv[1] ?? '') === 'work') {
    $worker = $app['queue.worker']->setCache(Cache::store());
    exit($worker->daemon('redis', 'default', new Illuminate\Queue\WorkerOptions(sleep: 0)));
}
while (($line = fgets(STDIN)) !== false) {
    $step = (int) $line;
    Queue::push(new Record($step, 'now'));
    Queue::later(1, new Record($step, 'later'));
    if ($step % STEPS_PER_FLUSH === 0) {
        Cache::flush();
    }
    expect(Cache::increment('steps'), $step % STEPS_PER_FLUSH + 1);
    $pages = ["a:$step" => 'first', "b:$step" => 'second'];
    Cache::putMany($pages, 600);
    expect(Cache::many(array_keys($pages)), $pages);
    expect([Cache::add("a:$step", 'other', 600), Cache::add("c:$step", 'third', 600)], [false, true]);
    expect(Cache::lock('report', 600)->get(fn () => 'held'), 'held');
    Cache::tags(['people'])->put('name', $step, 600);
    expect(Cache::tags(['people'])->get('name'), $step);
    Cache::tags(['people'])->flush();
    expect(Cache::tags(['people'])->has('name'), false);
    echo "ok\n";
}
