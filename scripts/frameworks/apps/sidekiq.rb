# Sidekiq with two queues and scheduled jobs. It finds its server in $REDIS_URL.
require "sidekiq"

Redis.silence_deprecations = true
Sidekiq.logger.level = Logger::WARN
Sidekiq.options[:poll_interval_average] = 0.1

class Record
  include Sidekiq::Worker

  def perform(step, part)
    File.write(ENV.fetch("LEDGER"), "#{step} #{part}\n", mode: "a")
  end
end

unless Sidekiq.server?
  $stdout.sync = true
  $stdin.each_line do |line|
    Record.set(queue: "urgent").perform_async(line.to_i, "urgent")
    Record.perform_async(line.to_i, "default")
    Record.perform_in(0.05, line.to_i, "scheduled")
    puts "ok"
  end
end
