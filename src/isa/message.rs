//! The fields of message descriptors.
