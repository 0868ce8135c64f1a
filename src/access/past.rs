//! Who may look back. The past of some objects is what a list and then a watch would have told,
//! so it takes both rights, as they are now.

use super::{Access, Attributes, Caller};
use crate::api::options::Params;
use crate::api::path::ResourcePath;
use crate::api::status::Status;

/// Whether a caller may see one part of a reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    Allowed,
    Refused,
    /// It takes a review, and kube-apiserver cannot be asked.
    Undecided,
}

impl Access {
    /// Judges a read of the past of what `path` and the selectors in `params` name.
    pub async fn permit_past(
        &self,
        caller: &Caller,
        path: &ResourcePath,
        params: &Params,
    ) -> Result<(), Status> {
        let asked = |verb| Attributes::selection(verb, path, params);
        self.permit(caller, &asked("list")).await?;
        let watch = self.permit(&caller.off_the_record(), &asked("watch")).await;
        watch.inspect_err(|refusal| caller.note_decision(false, || refusal.message.clone()))
    }

    /// The same, for one part of a reply.
    pub async fn may_look_back(
        &self,
        caller: &Caller,
        path: &ResourcePath,
        params: &Params,
    ) -> Result<Permission, Status> {
        let caller = caller.off_the_record();
        match self.permit_past(&caller, path, params).await {
            Ok(()) => Ok(Permission::Allowed),
            Err(refusal) if refusal.code == 403 => Ok(Permission::Refused),
            Err(failure) if failure.code == 503 => Ok(Permission::Undecided),
            Err(error) => Err(error),
        }
    }
}
