//! Journals and blobs for bingo
