# The model of individuals.py as an ODE in nlmixr2, fitted by SAEM at its defaults, without residual tables.
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)
data.table::setDTthreads(1)

data <- read.csv(commandArgs(trailingOnly = TRUE)[1])
names(data)[names(data) == "C"] <- "DV"
data$EVID <- as.integer(data$AMT > 0)

oral <- function() {
  ini({
    lka <- log(1)
    lcl <- log(2)
    lv <- log(50)
    eta.ka ~ 0.16
    eta.cl ~ 0.16
    eta.v ~ 0.16
    cv <- 0.1
  })
  model({
    ka <- exp(lka + eta.ka)
    cl <- exp(lcl + eta.cl)
    v <- exp(lv + eta.v)
    d/dt(gut) <- -ka * gut
    d/dt(body) <- ka * gut - cl / v * body
    cp <- body / (v * WT / 70)
    cp ~ prop(cv)
  })
}

used <- system.time(
  fit <- nlmixr2(oral, data, est = "saem", control = saemControl(print = 0, calcTables = FALSE))
)
found <- c(sum(used[c(1, 2, 4, 5)]), exp(fit$theta[1:3]), fit$theta[4], sqrt(diag(fit$omega)))
keys <- c("seconds", "ka", "CL", "V", "cv_C", "omega_ka", "omega_CL", "omega_V")
cat("\n{", paste0('"', keys, '": ', found, collapse = ", "), "}\n", sep = "")
