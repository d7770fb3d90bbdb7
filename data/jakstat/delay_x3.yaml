format_version: 1
parameter_file: parameters_delay_x3.tsv
problems:
  - sbml_files: [../../models_sbml/jakstat_delay_x3.xml]
    condition_files: [conditions.tsv]
    observable_files: [observables.tsv]
    measurement_files: [measurements.tsv]
