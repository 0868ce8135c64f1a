//! Who may look back. The past of some objects is what a list and then a watch would have told,
//! so it takes both rights, as they are now.

use super::{Access, Attributes, Caller};
use crate::api::options::Params;
use crate::api::path::ResourcePath;
use crate::api::status::Status;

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
        self.permit(&caller.off_the_record(), &asked("watch")).await
    }

    /// The same, for one part of a reply. A review that fails is an error, and not a refusal.
    pub async fn may_look_back(
        &self,
        caller: &Caller,
        path: &ResourcePath,
        params: &Params,
    ) -> Result<bool, Status> {
        let caller = caller.off_the_record();
        match self.permit_past(&caller, path, params).await {
            Ok(()) => Ok(true),
            Err(refusal) if refusal.code == 403 => Ok(false),
            Err(error) => Err(error),
        }
    }
}
