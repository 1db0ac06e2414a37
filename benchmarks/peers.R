# Fits one table with one R package, and prints "seconds log-likelihood-at-each-K".
# Usage: Rscript peers.R PEER FILE K,K,... STARTS TOL. STARTS = 0 asks for the package's default search.
# PEER may be "mclust VVV", to name another model than VVI. Columns whose names start with "c" are categorical.
arguments <- commandArgs(trailingOnly = TRUE)
peer <- strsplit(arguments[1], " ")[[1]][1]
model_name <- if (grepl(" ", arguments[1])) sub(".* ", "", arguments[1]) else "VVI"
rows <- read.csv(arguments[2])
ks <- as.integer(strsplit(arguments[3], ",")[[1]])
starts <- as.integer(arguments[4])
tol <- as.numeric(arguments[5])
suppressPackageStartupMessages(library(peer, character.only = TRUE))
set.seed(1)

fit_rmixmod <- function(k) {
  categorical <- startsWith(names(rows), "c")
  rows[categorical] <- lapply(rows[categorical], factor)
  strategy <- if (starts == 0) mixmodStrategy() else mixmodStrategy(
    algo = "EM", nbTry = starts, initMethod = "random", nbTryInInit = 1, nbIterationInAlgo = 10000, epsilonInAlgo = tol
  )
  model <- mixmodCompositeModel(listModels = "Heterogeneous_pk_Ekjh_Lk_Bk")
  best <- mixmodCluster(rows, k, dataType = "composite", models = model, strategy = strategy, seed = 1)@bestResult
  if (length(best@likelihood) == 1 && best@error == "No error") best@likelihood else NaN
}

fit_polca <- function(k) {
  items <- as.formula(paste("cbind(", paste(names(rows), collapse = ","), ") ~ 1"))
  poLCA(items, rows, k, maxiter = 10000, tol = tol, nrep = starts, na.rm = FALSE, verbose = FALSE, calc.se = FALSE)$llik
}

fit_mclust <- function(k) {
  best <- Mclust(rows, k, model_name, verbose = FALSE)
  if (is.null(best)) NaN else best$loglik
}

fit <- list(Rmixmod = fit_rmixmod, poLCA = fit_polca, mclust = fit_mclust)[[peer]]
seconds <- system.time(reached <- sapply(ks, fit))[["elapsed"]]
cat("\n", seconds, sprintf("%.4f", reached), "\n")
