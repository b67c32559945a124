//! Generates the gRPC code with a protobuf compiler written in Rust, so no `protoc` is needed.

#[cfg(feature = "grpc")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=schema");
    tonic_prost_build::configure()
        .extern_path(".slotwise.topology.v1", "crate::topology")
        .compile_fds(protox::compile(["control.proto"], ["schema"])?)?;

    let ordered = ["NodeId", "Process", "Position", "SlotRange"];
    let builder = ordered.iter().fold(tonic_prost_build::configure(), |builder, name| {
        let path = format!(".slotwise.topology.v1.{name}");
        builder.type_attribute(path, "#[derive(PartialOrd, Ord)]")
    });
    Ok(builder.compile_fds(protox::compile(["topology.proto"], ["schema"])?)?)
}

#[cfg(not(feature = "grpc"))]
fn main() {}
