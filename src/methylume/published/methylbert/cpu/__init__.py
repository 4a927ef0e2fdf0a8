"""MethylBERT's encoder at the paper's sizes, for scoring on a CPU."""
