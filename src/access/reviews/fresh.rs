//! Reviews that no remembered answer stands in for.

use std::sync::Arc;

use super::{Attributes, Error, Reviews, User};

impl Reviews {
    /// Makes the next [`decide`](Self::decide) of this question ask kube-apiserver.
    pub(in crate::access) fn forget(&self, user: &User, asked: &Attributes<'_>) {
        self.decisions.forget(&asked.digest(user));
    }

    /// The user of a token, if it is valid. The answer is not remembered.
    pub(in crate::access) async fn bearer_now(
        &self,
        token: &[u8],
    ) -> Result<Option<Arc<User>>, Error> {
        Ok(self.review_token(token).await?.value)
    }

    /// The answer is not remembered.
    pub(in crate::access) async fn allows_now(
        &self,
        user: &User,
        asked: &Attributes<'_>,
    ) -> Result<bool, Error> {
        Ok(self.review_access(user, asked).await?.value.allowed)
    }
}
