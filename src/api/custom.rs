//! What a CustomResourceDefinition says about reading one served version.

use serde_json::Value;

/// The parts of a CRD that shape a served custom resource.
#[derive(Debug, Clone, PartialEq)]
pub struct CustomSchema {
    /// The version that this resource is served as.
    pub served: String,
    /// Each version's name and `openAPIV3Schema`, stored-only versions included.
    pub schemas: Vec<(String, Value)>,
    /// `spec.preserveUnknownFields`: nothing is pruned.
    pub preserve_unknown_fields: bool,
    /// The served version's `additionalPrinterColumns`.
    pub columns: Vec<PrinterColumn>,
}

/// One of a CRD's `additionalPrinterColumns`.
#[derive(Debug, Clone, PartialEq)]
pub struct PrinterColumn {
    pub name: String,
    pub kind: String,
    pub format: String,
    pub description: String,
    pub priority: i32,
    pub json_path: String,
}
