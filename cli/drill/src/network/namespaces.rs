//! Partitions with real packet loss. The drill moves into a network of its own, with a bridge to
//! one namespace per process, so nothing touches the machine's network or outlives the drill.

use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use anyhow::{Context, ensure};
use slotwise_admin::local::Place;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{Cut, Party};

const SANDBOXED: &str = "SLOTWISE_DRILL_SANDBOXED";
/// From the range that is set aside for benchmarking networks.
const DRILL: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub const CLIENTS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);

pub fn host(process: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(DRILL.to_bits() + 10 + process as u32)
}

pub fn launcher(process: usize) -> Vec<String> {
    format!("ip netns exec host{process}").split(' ').map(String::from).collect()
}

/// Starts this same command again inside new namespaces, and returns only there.
pub fn enter_sandbox() -> anyhow::Result<()> {
    if std::env::var_os(SANDBOXED).is_some() {
        return Ok(());
    }
    let failure = std::process::Command::new("unshare")
        .args(["--map-root-user", "--net", "--mount"])
        .arg(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .env(SANDBOXED, "1")
        .exec();
    Err(failure).context("cannot run `unshare`, which --network namespaces needs")
}

pub struct Namespaces {
    places: Vec<Place>,
    cuts: Vec<Cut>,
    lost: Vec<usize>,
}

impl Namespaces {
    pub async fn new(places: Vec<Place>) -> anyhow::Result<Self> {
        let mut script = format!(
            "mount -t tmpfs tmpfs /run
             ip link set lo up
             ip link add hub address 02:00:00:00:00:01 type bridge
             ip address add {DRILL}/24 dev hub
             ip address add {CLIENTS}/24 dev hub
             ip link set hub up
             nft list ruleset
             "
        );
        script.extend((0..places.len()).map(host_script));
        let built = run(&["sh", "-e"], &script).await;
        built.context("cannot build the namespaces, which takes iproute2 and nftables")?;
        Ok(Namespaces { places, cuts: Vec::new(), lost: Vec::new() })
    }

    pub async fn impose(&mut self, cuts: &[Cut]) -> anyhow::Result<()> {
        self.cuts = cuts.into();
        self.filter().await
    }

    pub async fn lose(&mut self, processes: &[usize]) -> anyhow::Result<()> {
        self.lost.extend(processes);
        self.filter().await
    }

    /// The namespace is replaced, or its kernel would go on to send what the process had written.
    pub async fn reboot(&mut self, process: usize) -> anyhow::Result<()> {
        let removal = format!("ip link delete host{process}\nip netns delete host{process}\n");
        let script = removal + &host_script(process);
        run(&["sh", "-e"], &script).await.context("cannot replace a namespace")?;
        self.lost.retain(|&other| other != process);
        self.filter().await
    }

    /// Packets are dropped on the bridge, so that their sender gets no hint of it.
    async fn filter(&self) -> anyhow::Result<()> {
        let address = |party| match party {
            Party::Process(process) => host(process),
            Party::Clients => CLIENTS,
        };
        let rule = |&Cut { from, to, only_data }: &Cut| {
            let port = match from {
                Party::Process(process) if only_data => {
                    format!("tcp sport {}", self.places[process].bound.port)
                }
                _ => String::new(),
            };
            format!("ip saddr {} ip daddr {} {port} drop\n", address(from), address(to))
        };
        let silence =
            |&process: &usize| format!("ip saddr {0} drop\nip daddr {0} drop\n", host(process));
        let rules: String =
            self.cuts.iter().map(rule).chain(self.lost.iter().map(silence)).collect();
        let ruleset = format!(
            "flush ruleset
             table bridge drill {{
                 chain between {{ type filter hook forward priority 0; {rules} }}
                 chain to_clients {{ type filter hook input priority 0; {rules} }}
                 chain from_clients {{ type filter hook output priority 0; {rules} }}
             }}
             "
        );
        run(&["nft", "-f", "-"], &ruleset).await.context("cannot set the packet filter")
    }
}

/// A host keeps its hardware address through a reboot, as its neighbours remember that.
fn host_script(process: usize) -> String {
    let (name, address) = (format!("host{process}"), host(process));
    format!(
        "ip netns add {name}
         ip link add {name} type veth peer name wire address 02:00:00:00:01:{process:02x} netns {name}
         ip link set {name} master hub up
         ip -n {name} address add {address}/24 dev wire
         ip -n {name} link set wire up
         ip -n {name} link set lo up
         "
    )
}

async fn run(argv: &[&str], input: &str) -> anyhow::Result<()> {
    let mut command = Command::new(argv[0]);
    command.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut process = command.spawn()?;
    process.stdin.take().context("it has no input")?.write_all(input.as_bytes()).await?;
    let output = process.wait_with_output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
