use crate::support::Node;

#[test]
fn a_slow_command_shows_in_every_view() {
    let node = Node::start("");
    let mut client = node.client();
    client.expect(&[
        ("DEBUG SLEEP 0.02", "OK"),
        ("LATENCY LATEST", ""),
        ("CONFIG SET latency-monitor-threshold 20 latency-tracking-info-percentiles 50", "OK"),
        ("DEBUG SLEEP 0.02", "OK"),
        ("LATENCY LATEST", "command *"),
        ("LATENCY GRAPH command", "command - high *"),
        ("LATENCY DOCTOR", "command: delays in *"),
        ("LATENCY HISTOGRAM debug nonsense", "debug calls 2 histogram_usec *"),
    ]);
    let median = client.info("latency_percentiles_usec_debug");
    assert!(median.strip_prefix("p50=").unwrap().parse::<f64>().unwrap() >= 20_000.0);
    client.expect(&[("LATENCY RESET command", "1"), ("LATENCY GRAPH nonsense", "ERR No samples*")]);
}
