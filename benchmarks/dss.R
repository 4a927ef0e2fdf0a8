# Usage: Rscript dss.R FOLDER. Runs DSS with the MethylBERT paper's settings on the tables in FOLDER/samples.tsv,
# on one core, and writes dss_sites.tsv and dss_regions.tsv there. Prints the seconds that the work took.
suppressMessages(library(DSS))
setwd(commandArgs(TRUE)[1])
started <- Sys.time()
sheet <- read.delim("samples.tsv")
counts <- makeBSseqData(lapply(sheet$path, read.delim), sheet$path)
first <- sheet$label == "tumour"
tests <- DMLtest(counts, sheet$path[first], sheet$path[!first], smoothing = TRUE, ncores = 1)
regions <- callDMR(tests, delta = 0.2, p.threshold = 0.05, minCG = 4, minlen = 50, dis.merge = 50)
seconds <- as.numeric(Sys.time() - started, units = "secs")
write.table(tests, "dss_sites.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
write.table(regions, "dss_regions.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
cat("\n", seconds, "\n")
