//! The examples that end each `--help`, and shell completions.

use clap::Command;
use clap_complete::Shell;

/// For the commands whose own text has none.
const EXAMPLES: &[&str] = &[
    "up",
    "up --shards 1 --replicas 2 --durability replicated -- --appendonly yes",
    "node redis.conf --port 6379",
    "node --port 7001 --cluster-enabled yes --coordinators 10.0.0.1:7101,10.0.0.2:7101,10.0.0.3:7101",
    "coordinator --peers 10.0.0.1:7101,10.0.0.2:7101,10.0.0.3:7101 --member 1 --bind 10.0.0.1",
    "coordinator --peers a:7101,b:7101,c:7101 --address b:7101 --bind b --shards 3 --replicas 1",
    "router --cluster 10.0.0.1:7001 --port 6379",
    "router --cluster 10.0.0.1:7001 --drain-timeout 20s --successor routers.example.com:7100",
    "create 10.0.0.1:7001 10.0.0.2:7001 10.0.0.2:7002 10.0.0.1:7002",
    "status --cluster 10.0.0.1:7001 --check",
    "events --shard 2 --last 10",
    "doctor --json",
    "config get",
    "config set maxmemory 4gb appendonly yes durability replicated",
    "config unset maxmemory",
    "database",
    "database 2 --spread",
    "colocate rq:,bull:",
    "rebalance --by memory --dry-run",
    "remove-node --shard 4",
    "remove-coordinator 10.0.0.3:7101",
    "recover-coordinators --cluster 10.0.0.1:7001 --address 10.0.0.1:7101",
    "failover --shard 2",
    "drain --zone eu-west-1a",
    "drain --zone eu-west-1a --undo",
    "scale --shards 5",
    "drill kill-primary",
    "drill freeze-primary --run ./application --within 2s",
    "drill chaos --seed 7 --duration 2m --durability replicated --report drill.html",
    "drill --observe --cluster 127.0.0.1:6379",
    "fault kill 7001",
    "fault freeze node-2 coordinator-1",
    "fault isolate 127.0.0.1:7003 --only inbound",
    "fault heal",
    "keyslot 'sessions:{film}:waiting' 'seat:{film}:12'",
    "keyslot --file keys.txt",
    "completions bash > ~/.local/share/bash-completion/completions/slotwise",
];

pub const OVERVIEW: &str =
    "Examples:\n  slotwise up\n  slotwise status\n  slotwise drill kill-primary";

pub fn with_examples(command: Command) -> Command {
    let is_own = |line: &&&str| line.split(' ').next() == Some(command.get_name());
    let lines: String =
        EXAMPLES.iter().filter(is_own).map(|it| format!("\n  slotwise {it}")).collect();
    if lines.is_empty() {
        return command;
    }
    let notes = command.get_after_help().map(|notes| format!("{notes}\n\n")).unwrap_or_default();
    command.after_help(format!("{notes}Examples:{lines}"))
}

#[derive(clap::Args)]
pub struct CompletionArguments {
    shell: Shell,
}

pub fn print_completions(arguments: CompletionArguments, mut command: Command) {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "slotwise", &mut script);
    crate::output::say(String::from_utf8_lossy(&script));
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_has_examples_that_it_accepts() {
        for command in crate::command_line().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> =
                help.lines().filter(|it| it.starts_with("  slotwise ")).collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                let words = example.split_whitespace().take_while(|&word| word != ">");
                if let Err(error) = crate::command_line().try_get_matches_from(words) {
                    panic!("{example}: {error}");
                }
            }
        }
    }
}
