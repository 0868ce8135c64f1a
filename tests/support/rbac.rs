//! A sidecar under the RBAC of a real kube-apiserver, with no more rights than `deploy/` grants.
//!
//! ```ignore
//! let sidecar = Sidecar::on(etcd.url()).rbac(&apiserver).await.start().await;
//! sidecar.http().token(ADMIN).get("/api/v1/pods").await.success();
//! ```

use serde_json::{Value, json};

use crate::{ApiServer, Http, Identity, Pki, SidecarBuilder, eventually};

const REVIEWS: &str = include_str!("../../deploy/rbac/reviews.yaml");

impl SidecarBuilder {
    /// Serves TLS with, and accepts clients of, `apiserver`'s authority, under its RBAC.
    pub async fn rbac(self, apiserver: &ApiServer) -> Self {
        let identity = apiserver.admit_sidecar().await;
        let pki = &apiserver.pki;
        self.cluster(pki, &pki.kubeconfig(&apiserver.url(), identity.user()))
    }

    /// Verifies the tokens of `apiserver`'s service accounts itself.
    pub fn verify_tokens(self, apiserver: &ApiServer) -> Self {
        apiserver.token_flags().iter().fold(self, Self::flag)
    }

    /// The flags of [`rbac`](Self::rbac) alone, with any kubeconfig.
    pub fn cluster(self, pki: &Pki, kubeconfig: &str) -> Self {
        self.tls(pki)
            .flag(format!("--client-ca-file={}", pki.ca()))
            .flag(format!("--apiserver-kubeconfig={kubeconfig}"))
    }
}

impl ApiServer {
    /// Applies `deploy/rbac/reviews.yaml`, waits until it holds, and returns its user.
    pub async fn admit_sidecar(&self) -> Identity {
        self.kubectl().apply(REVIEWS).await.success();
        let identity = self.pki.client("watchcache", None);
        let http = Http::new(&self.url()).trust(&self.pki.ca());
        let (http, review) = (http.identity(&identity), json!({"spec": {"token": "none"}}));
        eventually("the sidecar's user may review tokens", async || {
            let path = "/apis/authentication.k8s.io/v1/tokenreviews";
            http.send("POST", path, Some(&review)).await.status == 201
        })
        .await;
        identity
    }
}

impl Identity {
    /// As the `user` of a kubeconfig.
    pub fn user(&self) -> Value {
        json!({"client-certificate": self.cert, "client-key": self.key})
    }
}

impl Pki {
    /// The path of a new kubeconfig for `user` at a server that this authority has signed for.
    pub fn kubeconfig(&self, url: &str, user: Value) -> String {
        let config = crate::kubectl::kubeconfig(url, &self.ca(), user);
        self.write(&format!("{}.kubeconfig", self.serial()), &config)
    }
}
