<?xml version="1.0" encoding="UTF-8"?>
<!-- Created by libAntimony version v3.3.0 with libSBML version 5.21.2. -->
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">
  <model metaid="jakstat_cycling" id="jakstat_cycling">
    <listOfFunctionDefinitions>
      <functionDefinition id="between">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <lambda>
            <bvar>
              <ci> t </ci>
            </bvar>
            <bvar>
              <ci> t0 </ci>
            </bvar>
            <bvar>
              <ci> t1 </ci>
            </bvar>
            <bvar>
              <ci> y0 </ci>
            </bvar>
            <bvar>
              <ci> y1 </ci>
            </bvar>
            <apply>
              <plus/>
              <ci> y0 </ci>
              <apply>
                <divide/>
                <apply>
                  <times/>
                  <apply>
                    <minus/>
                    <ci> y1 </ci>
                    <ci> y0 </ci>
                  </apply>
                  <apply>
                    <minus/>
                    <ci> t </ci>
                    <ci> t0 </ci>
                  </apply>
                </apply>
                <apply>
                  <minus/>
                  <ci> t1 </ci>
                  <ci> t0 </ci>
                </apply>
              </apply>
            </apply>
          </lambda>
        </math>
      </functionDefinition>
    </listOfFunctionDefinitions>
    <listOfCompartments>
      <compartment id="cell" spatialDimensions="3" size="1" constant="true"/>
    </listOfCompartments>
    <listOfSpecies>
      <species id="x1" name="STAT5" compartment="cell" initialConcentration="1" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="x2" name="phosphorylated STAT5" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="x3" name="STAT5 dimer in the cytoplasm" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="x4" name="STAT5 dimer in the nucleus" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
    </listOfSpecies>
    <listOfParameters>
      <parameter id="k1" value="2.4" constant="true"/>
      <parameter id="EpoR_A" constant="false"/>
      <parameter id="k2" value="15" constant="true"/>
      <parameter id="k3" value="0.13" constant="true"/>
      <parameter id="k4" value="0.2" constant="true"/>
    </listOfParameters>
    <listOfRules>
      <assignmentRule variable="EpoR_A">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <piecewise>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 0 </cn>
                <cn type="integer"> 2 </cn>
                <cn> 0.01713 </cn>
                <cn> 0.145 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 2 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 2 </cn>
                <cn type="integer"> 4 </cn>
                <cn> 0.145 </cn>
                <cn> 0.2442 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 4 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 4 </cn>
                <cn type="integer"> 6 </cn>
                <cn> 0.2442 </cn>
                <cn> 0.7659 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 6 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 6 </cn>
                <cn type="integer"> 8 </cn>
                <cn> 0.7659 </cn>
                <cn type="integer"> 1 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 8 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 8 </cn>
                <cn type="integer"> 10 </cn>
                <cn type="integer"> 1 </cn>
                <cn> 0.8605 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 10 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 10 </cn>
                <cn type="integer"> 12 </cn>
                <cn> 0.8605 </cn>
                <cn> 0.7829 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 12 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 12 </cn>
                <cn type="integer"> 14 </cn>
                <cn> 0.7829 </cn>
                <cn> 0.5705 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 14 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 14 </cn>
                <cn type="integer"> 16 </cn>
                <cn> 0.5705 </cn>
                <cn> 0.6217 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 16 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 16 </cn>
                <cn type="integer"> 18 </cn>
                <cn> 0.6217 </cn>
                <cn> 0.331 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 18 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 18 </cn>
                <cn type="integer"> 20 </cn>
                <cn> 0.331 </cn>
                <cn> 0.3388 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 20 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 20 </cn>
                <cn type="integer"> 25 </cn>
                <cn> 0.3388 </cn>
                <cn> 0.3116 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 25 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 25 </cn>
                <cn type="integer"> 30 </cn>
                <cn> 0.3116 </cn>
                <cn> 0.05062 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 30 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 30 </cn>
                <cn type="integer"> 40 </cn>
                <cn> 0.05062 </cn>
                <cn> 0.02504 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 40 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 40 </cn>
                <cn type="integer"> 50 </cn>
                <cn> 0.02504 </cn>
                <cn> 0.01163 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 50 </cn>
              </apply>
            </piece>
            <piece>
              <apply>
                <ci> between </ci>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 50 </cn>
                <cn type="integer"> 60 </cn>
                <cn> 0.01163 </cn>
                <cn> 0.04243 </cn>
              </apply>
              <apply>
                <lt/>
                <csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
                <cn type="integer"> 60 </cn>
              </apply>
            </piece>
            <otherwise>
              <cn> 0.04243 </cn>
            </otherwise>
          </piecewise>
        </math>
      </assignmentRule>
    </listOfRules>
    <listOfReactions>
      <reaction id="phosphorylation" reversible="false">
        <listOfReactants>
          <speciesReference species="x1" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="x2" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> k1 </ci>
              <ci> x1 </ci>
              <ci> EpoR_A </ci>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="dimerisation" reversible="false">
        <listOfReactants>
          <speciesReference species="x2" stoichiometry="2" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="x3" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <divide/>
              <apply>
                <times/>
                <ci> cell </ci>
                <ci> k2 </ci>
                <apply>
                  <power/>
                  <ci> x2 </ci>
                  <cn type="integer"> 2 </cn>
                </apply>
              </apply>
              <cn type="integer"> 2 </cn>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="nuclear_import" reversible="false">
        <listOfReactants>
          <speciesReference species="x3" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="x4" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> k3 </ci>
              <ci> x3 </ci>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="nuclear_export" reversible="false">
        <listOfReactants>
          <speciesReference species="x4" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="x1" stoichiometry="2" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> k4 </ci>
              <ci> x4 </ci>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
    </listOfReactions>
  </model>
</sbml>
