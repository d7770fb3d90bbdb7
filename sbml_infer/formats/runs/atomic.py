from sbml_infer.files import replacing as replacing
