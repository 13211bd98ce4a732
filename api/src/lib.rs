//! Resource types of the olm.operatorframework.io API.
