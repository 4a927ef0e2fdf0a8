"""One file a method; each turns fragments into Evidence."""
