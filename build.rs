//! Generates the gRPC types, and the descriptors that reflection serves.

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    tonic_prost_build::configure()
        .file_descriptor_set_path(out.join("watchcache.bin"))
        .compile_protos(&["proto/watchcache/v1/watchcache.proto"], &["proto"])?;
    Ok(())
}
