//! The flags that say where the sidecar is, and the calls that answer with a document.

use std::path::PathBuf;

use anyhow::Context;
use serde::de::DeserializeOwned;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use crate::client::Client;
use crate::proto::v1::Document;
use crate::proto::v1::inspect_client::InspectClient;

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Server {
    /// The sidecar's gRPC port: HOST:PORT, https://HOST:PORT or unix:PATH
    #[arg(
        short,
        long,
        value_name = "URL",
        env = "WATCHCACHE_SERVER",
        default_value = "127.0.0.1:9380"
    )]
    server: String,
    /// The authority that signed the server's certificate
    #[arg(long, value_name = "FILE", env = "WATCHCACHE_CERTIFICATE_AUTHORITY")]
    certificate_authority: Option<PathBuf>,
    /// A client certificate
    #[arg(
        long,
        value_name = "FILE",
        env = "WATCHCACHE_CLIENT_CERTIFICATE",
        requires = "client_key"
    )]
    client_certificate: Option<PathBuf>,
    /// The client certificate's key
    #[arg(
        long,
        value_name = "FILE",
        env = "WATCHCACHE_CLIENT_KEY",
        requires = "client_certificate"
    )]
    client_key: Option<PathBuf>,
    /// A bearer token
    #[arg(long, env = "WATCHCACHE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file with a bearer token, read for each call
    #[arg(
        long,
        value_name = "FILE",
        env = "WATCHCACHE_TOKEN_FILE",
        conflicts_with = "token"
    )]
    token_file: Option<PathBuf>,
}

impl Server {
    pub fn client(self) -> anyhow::Result<Client> {
        let mut builder = Client::builder(&self.server);
        if let Some(file) = self.certificate_authority {
            builder = builder.certificate_authority(file);
        }
        if let Some((file, key)) = self.client_certificate.zip(self.client_key) {
            builder = builder.client_certificate(file, key);
        }
        if let Some(token) = self.token {
            builder = builder.token(token);
        }
        if let Some(file) = self.token_file {
            builder = builder.token_file(file);
        }
        Ok(builder.build()?)
    }
}

/// Makes one call of the service Inspect, and reads its answer.
pub async fn ask<M, T: DeserializeOwned>(
    client: &Client,
    call: impl AsyncFnOnce(
        &mut InspectClient<Channel>,
        Request<M>,
    ) -> Result<Response<Document>, Status>,
    message: M,
) -> anyhow::Result<T> {
    let mut stub = InspectClient::new(client.channel()).max_decoding_message_size(usize::MAX);
    read(client, call(&mut stub, client.request(message)?).await)
}

pub fn read<T: DeserializeOwned>(
    client: &Client,
    reply: Result<Response<Document>, Status>,
) -> anyhow::Result<T> {
    serde_json::from_str(&reply.map_err(client.failed())?.get_ref().json)
        .context("cannot read the server's answer; is it of another release?")
}
