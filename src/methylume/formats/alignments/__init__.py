"""BAM, CRAM and SAM: records, then calls, then fragments."""
