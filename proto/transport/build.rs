//! Generates the gRPC clients and servers. Their messages are in the topology crate.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../schema");
    Ok(tonic_prost_build::configure()
        .extern_path(".slotwise.topology.v1", "::slotwise_topology")
        .extern_path(".slotwise.control.v1", "::slotwise_topology::control")
        .compile_fds(protox::compile(["control.proto"], ["../schema"])?)?)
}
