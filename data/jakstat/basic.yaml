format_version: 1
parameter_file: parameters_basic.tsv
problems:
  - sbml_files: [../../models_sbml/jakstat_basic.xml]
    condition_files: [conditions.tsv]
    observable_files: [observables.tsv]
    measurement_files: [measurements.tsv]
