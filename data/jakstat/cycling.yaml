format_version: 1
parameter_file: parameters_cycling.tsv
problems:
  - sbml_files: [../../models_sbml/jakstat_cycling.xml]
    condition_files: [conditions.tsv]
    observable_files: [observables.tsv]
    measurement_files: [measurements.tsv]
