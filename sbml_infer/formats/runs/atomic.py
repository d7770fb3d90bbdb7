from sbml_infer.host import replacing as replacing
