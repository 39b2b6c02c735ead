//! Bytes that end in their own checksum.

pub(crate) fn append(mut bytes: Vec<u8>) -> Vec<u8> {
    let sum = crc32fast::hash(&bytes);
    bytes.extend(sum.to_le_bytes());
    bytes
}

/// The bytes without their checksum, or `None` if it does not match.
pub(crate) fn strip(mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    let sum = bytes.split_off(bytes.len().checked_sub(size_of::<u32>())?);
    (sum == crc32fast::hash(&bytes).to_le_bytes()).then_some(bytes)
}
