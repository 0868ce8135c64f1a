//! Whether one version of a kind can be served as another by changing only its apiVersion.

use std::sync::LazyLock;

use fnv::FnvHashSet;

use crate::codec::schema::{self, Form, Message, MessageId, Type, split_api_version};

type Pairs = FnvHashSet<(MessageId, MessageId)>;

static POSSIBLE: LazyLock<Pairs> = LazyLock::new(|| {
    let group = |message: &Message| split_api_version(message.api_version).0;
    schema::all()
        .filter(|message| message.form == Form::Kind)
        .flat_map(|stored| schema::versions(stored.name).map(move |served| (stored, served)))
        .filter(|(stored, served)| group(stored) == group(served))
        .filter(|(stored, served)| fits(stored, served, &mut Pairs::default()))
        .map(|(stored, served)| (stored.id, served.id))
        .collect()
});

pub fn is_possible(stored: &Message, served: &Message) -> bool {
    POSSIBLE.contains(&(stored.id, served.id))
}

/// Every stored field must have its like in `served`. What only `served` has must be optional, for
/// the stored bytes will lack it. `assumed` ends the recursion of types that hold themselves.
fn fits(stored: &Message, served: &Message, assumed: &mut Pairs) -> bool {
    if stored.id == served.id || !assumed.insert((stored.id, served.id)) {
        return true;
    }
    let mut required = served.always;
    let all_found = stored.fields.iter().all(|field| {
        let Some((index, like)) = served.numbered(field.number) else {
            return false;
        };
        required &= !(1 << index);
        (field.name, field.shape) == (like.name, like.shape)
            && match (field.ty, like.ty) {
                (Type::Message(ours), Type::Message(theirs)) => {
                    fits(ours.get(), theirs.get(), assumed)
                }
                (ours, theirs) => ours == theirs,
            }
    });
    all_found && required == 0 && stored.form == served.form
}
