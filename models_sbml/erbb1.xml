<?xml version="1.0" encoding="UTF-8"?>
<!-- Created by libAntimony version v3.3.0 with libSBML version 5.21.2. -->
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">
  <model metaid="erbb1" id="erbb1" name="Early ErbB1 signalling (a reconstruction of Klinke 2009)" substanceUnits="substance" timeUnits="second" volumeUnits="litre">
    <listOfUnitDefinitions>
      <unitDefinition id="substance">
        <listOfUnits>
          <unit kind="mole" exponent="1" scale="-9" multiplier="1"/>
        </listOfUnits>
      </unitDefinition>
    </listOfUnitDefinitions>
    <listOfCompartments>
      <compartment id="cell" spatialDimensions="3" size="1" constant="true"/>
    </listOfCompartments>
    <listOfSpecies>
      <species id="EGF" compartment="cell" initialConcentration="680" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="R" compartment="cell" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="Ra" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="R2" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="pY" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RP" compartment="cell" hasOnlySubstanceUnits="false" boundaryCondition="true" constant="false"/>
      <species id="Ri" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="PTP" compartment="cell" initialConcentration="100" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RPTP" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="PLC" compartment="cell" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RPLC" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RPLCP" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="PLCP" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="PLCI" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="Grb" compartment="cell" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="Sos" compartment="cell" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="GS" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RG" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RGS" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="Shc" compartment="cell" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RSh" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RShP" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="ShP" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="ShG" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="ShGS" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RShG" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RShGS" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RasD" compartment="cell" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RasT" compartment="cell" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RGS_D" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RGS_T" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RShGS_D" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="RShGS_T" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
    </listOfSpecies>
    <listOfParameters>
      <parameter id="bound_Sos" constant="false"/>
      <parameter id="k_turnover" value="0.0001" constant="true"/>
      <parameter id="ErbB1_0" value="100" constant="true"/>
      <parameter id="kon_EGF" value="0.003" constant="true"/>
      <parameter id="Kd_EGF" value="20" constant="true"/>
      <parameter id="kon_dimer" value="0.01" constant="true"/>
      <parameter id="Kd_dimer" value="10" constant="true"/>
      <parameter id="kp_ErbB1" value="1" constant="true"/>
      <parameter id="back_ErbB1" value="0.01" constant="true"/>
      <parameter id="kon_PTP" value="0.1" constant="true"/>
      <parameter id="Kd_PTP" value="50" constant="true"/>
      <parameter id="kcat_PTP" value="4.5" constant="true"/>
      <parameter id="k_internalise" value="0.003" constant="true"/>
      <parameter id="k_degrade" value="0.001" constant="true"/>
      <parameter id="kon_PLC" value="0.06" constant="true"/>
      <parameter id="Kd_PLC" constant="true"/>
      <parameter id="kp_PLC" value="1" constant="true"/>
      <parameter id="back_PLC" value="0.05" constant="true"/>
      <parameter id="kon_pPLC" value="0.006" constant="true"/>
      <parameter id="Kd_pPLC" value="50" constant="true"/>
      <parameter id="V_PLC" value="1" constant="true"/>
      <parameter id="Km_PLC" value="100" constant="true"/>
      <parameter id="k_translocate" value="1" constant="true"/>
      <parameter id="back_translocate" value="0.03" constant="true"/>
      <parameter id="kon_Grb2" value="0.003" constant="true"/>
      <parameter id="Kd_Grb2" constant="true"/>
      <parameter id="kon_RG_Sos" value="0.01" constant="true"/>
      <parameter id="Kd_RG_Sos" value="6" constant="true"/>
      <parameter id="kon_Sos" value="0.0001" constant="true"/>
      <parameter id="Kd_Sos" value="15" constant="true"/>
      <parameter id="kon_GS" value="0.0045" constant="true"/>
      <parameter id="Kd_GS" constant="true"/>
      <parameter id="kon_Shc" value="0.09" constant="true"/>
      <parameter id="Kd_Shc" constant="true"/>
      <parameter id="kp_Shc" value="6" constant="true"/>
      <parameter id="back_Shc" value="0.01" constant="true"/>
      <parameter id="V_Shc" value="1.7" constant="true"/>
      <parameter id="Km_Shc" value="340" constant="true"/>
      <parameter id="kon_pShc" value="0.0009" constant="true"/>
      <parameter id="Kd_pShc" constant="true"/>
      <parameter id="kon_Shc_Grb2" value="0.003" constant="true"/>
      <parameter id="Kd_Shc_Grb2" constant="true"/>
      <parameter id="kon_ShG_Sos" value="0.01" constant="true"/>
      <parameter id="Kd_ShG_Sos" value="2.14" constant="true"/>
      <parameter id="kon_Shc_GS" value="0.009" constant="true"/>
      <parameter id="Kd_Shc_GS" constant="true"/>
      <parameter id="kon_RasGDP" value="0.001" constant="true"/>
      <parameter id="Kd_RasGDP" value="1000" constant="true"/>
      <parameter id="kon_RasGTP" value="0.001" constant="true"/>
      <parameter id="Kd_RasGTP" value="100" constant="true"/>
      <parameter id="kex_GDP" value="0.003" constant="true"/>
      <parameter id="kex_GTP" value="0.03" constant="true"/>
      <parameter id="k_hydrolysis" value="0.05" constant="true"/>
      <parameter id="ErbB1_total" constant="false"/>
      <parameter id="ErbB1_phospho" constant="false"/>
      <parameter id="Grb2_on_ErbB1" constant="false"/>
      <parameter id="Grb2_0" value="85" constant="true"/>
      <parameter id="Grb2_on_Shc" constant="false"/>
      <parameter id="Sos_on_ErbB1" constant="false"/>
      <parameter id="Sos_0" value="34" constant="true"/>
      <parameter id="Shc_phospho" constant="false"/>
      <parameter id="Shc_0" value="150" constant="true"/>
      <parameter id="PLCg_phospho" constant="false"/>
      <parameter id="PLCg_0" value="105" constant="true"/>
      <parameter id="Ras_active" constant="false"/>
      <parameter id="RasGDP_0" value="100" constant="true"/>
      <parameter id="RasGTP_0" value="2" constant="true"/>
    </listOfParameters>
    <listOfInitialAssignments>
      <initialAssignment symbol="R">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <ci> ErbB1_0 </ci>
        </math>
      </initialAssignment>
      <initialAssignment symbol="PLC">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <ci> PLCg_0 </ci>
        </math>
      </initialAssignment>
      <initialAssignment symbol="Grb">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <ci> Grb2_0 </ci>
        </math>
      </initialAssignment>
      <initialAssignment symbol="Sos">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <ci> Sos_0 </ci>
        </math>
      </initialAssignment>
      <initialAssignment symbol="Shc">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <ci> Shc_0 </ci>
        </math>
      </initialAssignment>
      <initialAssignment symbol="RasD">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <ci> RasGDP_0 </ci>
        </math>
      </initialAssignment>
      <initialAssignment symbol="RasT">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <ci> RasGTP_0 </ci>
        </math>
      </initialAssignment>
      <initialAssignment symbol="Kd_PLC">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <cn> 0.2 </cn>
            <cn> 0.06 </cn>
          </apply>
        </math>
      </initialAssignment>
      <initialAssignment symbol="Kd_Grb2">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <cn> 0.05 </cn>
            <cn> 0.003 </cn>
          </apply>
        </math>
      </initialAssignment>
      <initialAssignment symbol="Kd_GS">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <apply>
              <times/>
              <ci> Kd_Grb2 </ci>
              <ci> Kd_RG_Sos </ci>
            </apply>
            <ci> Kd_Sos </ci>
          </apply>
        </math>
      </initialAssignment>
      <initialAssignment symbol="Kd_Shc">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <cn> 0.6 </cn>
            <cn> 0.09 </cn>
          </apply>
        </math>
      </initialAssignment>
      <initialAssignment symbol="Kd_pShc">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <cn> 0.3 </cn>
            <cn> 0.0009 </cn>
          </apply>
        </math>
      </initialAssignment>
      <initialAssignment symbol="Kd_Shc_Grb2">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <cn> 0.1 </cn>
            <cn> 0.003 </cn>
          </apply>
        </math>
      </initialAssignment>
      <initialAssignment symbol="Kd_Shc_GS">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <apply>
              <times/>
              <ci> Kd_Shc_Grb2 </ci>
              <ci> Kd_ShG_Sos </ci>
            </apply>
            <ci> Kd_Sos </ci>
          </apply>
        </math>
      </initialAssignment>
    </listOfInitialAssignments>
    <listOfRules>
      <assignmentRule variable="RP">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <minus/>
            <ci> pY </ci>
            <apply>
              <plus/>
              <ci> RPTP </ci>
              <ci> RPLC </ci>
              <ci> RPLCP </ci>
              <ci> RSh </ci>
              <ci> RShP </ci>
              <ci> RG </ci>
              <ci> RShG </ci>
              <ci> bound_Sos </ci>
            </apply>
          </apply>
        </math>
      </assignmentRule>
      <assignmentRule variable="bound_Sos">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <plus/>
            <ci> RGS </ci>
            <ci> RGS_D </ci>
            <ci> RGS_T </ci>
            <ci> RShGS </ci>
            <ci> RShGS_D </ci>
            <ci> RShGS_T </ci>
          </apply>
        </math>
      </assignmentRule>
      <assignmentRule variable="ErbB1_total">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <apply>
              <plus/>
              <ci> R </ci>
              <ci> Ra </ci>
              <apply>
                <times/>
                <cn type="integer"> 2 </cn>
                <apply>
                  <plus/>
                  <ci> R2 </ci>
                  <ci> pY </ci>
                  <ci> Ri </ci>
                </apply>
              </apply>
            </apply>
            <ci> ErbB1_0 </ci>
          </apply>
        </math>
      </assignmentRule>
      <assignmentRule variable="ErbB1_phospho">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <apply>
              <times/>
              <cn type="integer"> 2 </cn>
              <ci> pY </ci>
            </apply>
            <ci> ErbB1_0 </ci>
          </apply>
        </math>
      </assignmentRule>
      <assignmentRule variable="Grb2_on_ErbB1">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <apply>
              <plus/>
              <ci> RG </ci>
              <ci> RShG </ci>
              <ci> bound_Sos </ci>
            </apply>
            <ci> Grb2_0 </ci>
          </apply>
        </math>
      </assignmentRule>
      <assignmentRule variable="Grb2_on_Shc">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <apply>
              <plus/>
              <ci> ShG </ci>
              <ci> ShGS </ci>
              <ci> RShG </ci>
              <ci> RShGS </ci>
              <ci> RShGS_D </ci>
              <ci> RShGS_T </ci>
            </apply>
            <ci> Grb2_0 </ci>
          </apply>
        </math>
      </assignmentRule>
      <assignmentRule variable="Sos_on_ErbB1">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <ci> bound_Sos </ci>
            <ci> Sos_0 </ci>
          </apply>
        </math>
      </assignmentRule>
      <assignmentRule variable="Shc_phospho">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <apply>
              <plus/>
              <ci> ShP </ci>
              <ci> ShG </ci>
              <ci> ShGS </ci>
              <ci> RShP </ci>
              <ci> RShG </ci>
              <ci> RShGS </ci>
              <ci> RShGS_D </ci>
              <ci> RShGS_T </ci>
            </apply>
            <ci> Shc_0 </ci>
          </apply>
        </math>
      </assignmentRule>
      <assignmentRule variable="PLCg_phospho">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <apply>
              <plus/>
              <ci> RPLCP </ci>
              <ci> PLCP </ci>
            </apply>
            <ci> PLCg_0 </ci>
          </apply>
        </math>
      </assignmentRule>
      <assignmentRule variable="Ras_active">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <apply>
              <plus/>
              <ci> RasT </ci>
              <ci> RGS_T </ci>
              <ci> RShGS_T </ci>
            </apply>
            <apply>
              <plus/>
              <ci> RasGDP_0 </ci>
              <ci> RasGTP_0 </ci>
            </apply>
          </apply>
        </math>
      </assignmentRule>
    </listOfRules>
    <listOfReactions>
      <reaction id="synthesis" reversible="false">
        <listOfProducts>
          <speciesReference species="R" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> k_turnover </ci>
              <ci> ErbB1_0 </ci>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="turnover" reversible="false">
        <listOfReactants>
          <speciesReference species="R" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> k_turnover </ci>
              <ci> R </ci>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="EGF_binding" reversible="true">
        <listOfReactants>
          <speciesReference species="R" stoichiometry="1" constant="true"/>
          <speciesReference species="EGF" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="Ra" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_EGF </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> R </ci>
                  <ci> EGF </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_EGF </ci>
                  <ci> Ra </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="dimerisation" reversible="true">
        <listOfReactants>
          <speciesReference species="Ra" stoichiometry="2" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="R2" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_dimer </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> Ra </ci>
                  <ci> Ra </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_dimer </ci>
                  <ci> R2 </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="activation" reversible="true">
        <listOfReactants>
          <speciesReference species="R2" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="pY" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <listOfModifiers>
          <modifierSpeciesReference species="RP"/>
        </listOfModifiers>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kp_ErbB1 </ci>
              <apply>
                <minus/>
                <ci> R2 </ci>
                <apply>
                  <times/>
                  <ci> back_ErbB1 </ci>
                  <ci> RP </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="PTP_binding" reversible="true">
        <listOfReactants>
          <speciesReference species="RP" stoichiometry="1" constant="true"/>
          <speciesReference species="PTP" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RPTP" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_PTP </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RP </ci>
                  <ci> PTP </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_PTP </ci>
                  <ci> RPTP </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="deactivation" reversible="false">
        <listOfReactants>
          <speciesReference species="RPTP" stoichiometry="1" constant="true"/>
          <speciesReference species="pY" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="R2" stoichiometry="1" constant="true"/>
          <speciesReference species="PTP" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kcat_PTP </ci>
              <ci> RPTP </ci>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="down_regulation" reversible="false">
        <listOfReactants>
          <speciesReference species="pY" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="Ri" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <listOfModifiers>
          <modifierSpeciesReference species="RP"/>
        </listOfModifiers>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> k_internalise </ci>
              <ci> RP </ci>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="degradation" reversible="false">
        <listOfReactants>
          <speciesReference species="Ri" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> k_degrade </ci>
              <ci> Ri </ci>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="PLC_binding" reversible="true">
        <listOfReactants>
          <speciesReference species="RP" stoichiometry="1" constant="true"/>
          <speciesReference species="PLC" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RPLC" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_PLC </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RP </ci>
                  <ci> PLC </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_PLC </ci>
                  <ci> RPLC </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="PLC_phosphorylation" reversible="true">
        <listOfReactants>
          <speciesReference species="RPLC" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RPLCP" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kp_PLC </ci>
              <apply>
                <minus/>
                <ci> RPLC </ci>
                <apply>
                  <times/>
                  <ci> back_PLC </ci>
                  <ci> RPLCP </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="PLCP_binding" reversible="true">
        <listOfReactants>
          <speciesReference species="RP" stoichiometry="1" constant="true"/>
          <speciesReference species="PLCP" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RPLCP" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_pPLC </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RP </ci>
                  <ci> PLCP </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_pPLC </ci>
                  <ci> RPLCP </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="PLC_dephosphorylation" reversible="false">
        <listOfReactants>
          <speciesReference species="PLCP" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="PLC" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <divide/>
              <apply>
                <times/>
                <ci> cell </ci>
                <ci> V_PLC </ci>
                <ci> PLCP </ci>
              </apply>
              <apply>
                <plus/>
                <ci> Km_PLC </ci>
                <ci> PLCP </ci>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="PLC_translocation" reversible="true">
        <listOfReactants>
          <speciesReference species="PLCP" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="PLCI" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> k_translocate </ci>
              <apply>
                <minus/>
                <ci> PLCP </ci>
                <apply>
                  <times/>
                  <ci> back_translocate </ci>
                  <ci> PLCI </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RP_Grb" reversible="true">
        <listOfReactants>
          <speciesReference species="RP" stoichiometry="1" constant="true"/>
          <speciesReference species="Grb" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RG" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_Grb2 </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RP </ci>
                  <ci> Grb </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_Grb2 </ci>
                  <ci> RG </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RG_Sos" reversible="true">
        <listOfReactants>
          <speciesReference species="RG" stoichiometry="1" constant="true"/>
          <speciesReference species="Sos" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RGS" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_RG_Sos </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RG </ci>
                  <ci> Sos </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_RG_Sos </ci>
                  <ci> RGS </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="Grb_Sos" reversible="true">
        <listOfReactants>
          <speciesReference species="Grb" stoichiometry="1" constant="true"/>
          <speciesReference species="Sos" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="GS" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_Sos </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> Grb </ci>
                  <ci> Sos </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_Sos </ci>
                  <ci> GS </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RP_GS" reversible="true">
        <listOfReactants>
          <speciesReference species="RP" stoichiometry="1" constant="true"/>
          <speciesReference species="GS" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RGS" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_GS </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RP </ci>
                  <ci> GS </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_GS </ci>
                  <ci> RGS </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="Shc_binding" reversible="true">
        <listOfReactants>
          <speciesReference species="RP" stoichiometry="1" constant="true"/>
          <speciesReference species="Shc" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RSh" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_Shc </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RP </ci>
                  <ci> Shc </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_Shc </ci>
                  <ci> RSh </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="Shc_phosphorylation" reversible="true">
        <listOfReactants>
          <speciesReference species="RSh" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RShP" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kp_Shc </ci>
              <apply>
                <minus/>
                <ci> RSh </ci>
                <apply>
                  <times/>
                  <ci> back_Shc </ci>
                  <ci> RShP </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="Shc_dephosphorylation" reversible="false">
        <listOfReactants>
          <speciesReference species="ShP" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="Shc" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <divide/>
              <apply>
                <times/>
                <ci> cell </ci>
                <ci> V_Shc </ci>
                <ci> ShP </ci>
              </apply>
              <apply>
                <plus/>
                <ci> Km_Shc </ci>
                <ci> ShP </ci>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RP_ShP" reversible="true">
        <listOfReactants>
          <speciesReference species="RP" stoichiometry="1" constant="true"/>
          <speciesReference species="ShP" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RShP" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_pShc </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RP </ci>
                  <ci> ShP </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_pShc </ci>
                  <ci> RShP </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RP_ShG" reversible="true">
        <listOfReactants>
          <speciesReference species="RP" stoichiometry="1" constant="true"/>
          <speciesReference species="ShG" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RShG" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_pShc </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RP </ci>
                  <ci> ShG </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_pShc </ci>
                  <ci> RShG </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RP_ShGS" reversible="true">
        <listOfReactants>
          <speciesReference species="RP" stoichiometry="1" constant="true"/>
          <speciesReference species="ShGS" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RShGS" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_pShc </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RP </ci>
                  <ci> ShGS </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_pShc </ci>
                  <ci> RShGS </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="ShP_Grb" reversible="true">
        <listOfReactants>
          <speciesReference species="ShP" stoichiometry="1" constant="true"/>
          <speciesReference species="Grb" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="ShG" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_Shc_Grb2 </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> ShP </ci>
                  <ci> Grb </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_Shc_Grb2 </ci>
                  <ci> ShG </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RShP_Grb" reversible="true">
        <listOfReactants>
          <speciesReference species="RShP" stoichiometry="1" constant="true"/>
          <speciesReference species="Grb" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RShG" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_Shc_Grb2 </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RShP </ci>
                  <ci> Grb </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_Shc_Grb2 </ci>
                  <ci> RShG </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="ShG_Sos" reversible="true">
        <listOfReactants>
          <speciesReference species="ShG" stoichiometry="1" constant="true"/>
          <speciesReference species="Sos" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="ShGS" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_ShG_Sos </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> ShG </ci>
                  <ci> Sos </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_ShG_Sos </ci>
                  <ci> ShGS </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RShG_Sos" reversible="true">
        <listOfReactants>
          <speciesReference species="RShG" stoichiometry="1" constant="true"/>
          <speciesReference species="Sos" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RShGS" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_ShG_Sos </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RShG </ci>
                  <ci> Sos </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_ShG_Sos </ci>
                  <ci> RShGS </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="ShP_GS" reversible="true">
        <listOfReactants>
          <speciesReference species="ShP" stoichiometry="1" constant="true"/>
          <speciesReference species="GS" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="ShGS" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_Shc_GS </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> ShP </ci>
                  <ci> GS </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_Shc_GS </ci>
                  <ci> ShGS </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RShP_GS" reversible="true">
        <listOfReactants>
          <speciesReference species="RShP" stoichiometry="1" constant="true"/>
          <speciesReference species="GS" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RShGS" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_Shc_GS </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RShP </ci>
                  <ci> GS </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_Shc_GS </ci>
                  <ci> RShGS </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RGS_RasD" reversible="true">
        <listOfReactants>
          <speciesReference species="RGS" stoichiometry="1" constant="true"/>
          <speciesReference species="RasD" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RGS_D" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_RasGDP </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RGS </ci>
                  <ci> RasD </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_RasGDP </ci>
                  <ci> RGS_D </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RShGS_RasD" reversible="true">
        <listOfReactants>
          <speciesReference species="RShGS" stoichiometry="1" constant="true"/>
          <speciesReference species="RasD" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RShGS_D" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_RasGDP </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RShGS </ci>
                  <ci> RasD </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_RasGDP </ci>
                  <ci> RShGS_D </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RGS_RasT" reversible="true">
        <listOfReactants>
          <speciesReference species="RGS" stoichiometry="1" constant="true"/>
          <speciesReference species="RasT" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RGS_T" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_RasGTP </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RGS </ci>
                  <ci> RasT </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_RasGTP </ci>
                  <ci> RGS_T </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="RShGS_RasT" reversible="true">
        <listOfReactants>
          <speciesReference species="RShGS" stoichiometry="1" constant="true"/>
          <speciesReference species="RasT" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RShGS_T" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> kon_RasGTP </ci>
              <apply>
                <minus/>
                <apply>
                  <times/>
                  <ci> RShGS </ci>
                  <ci> RasT </ci>
                </apply>
                <apply>
                  <times/>
                  <ci> Kd_RasGTP </ci>
                  <ci> RShGS_T </ci>
                </apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="exchange" reversible="false">
        <listOfReactants>
          <speciesReference species="RasD" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RasT" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <listOfModifiers>
          <modifierSpeciesReference species="RGS_D"/>
          <modifierSpeciesReference species="RShGS_D"/>
          <modifierSpeciesReference species="RGS_T"/>
          <modifierSpeciesReference species="RShGS_T"/>
        </listOfModifiers>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <apply>
                <plus/>
                <apply>
                  <times/>
                  <ci> kex_GDP </ci>
                  <apply>
                    <plus/>
                    <ci> RGS_D </ci>
                    <ci> RShGS_D </ci>
                  </apply>
                </apply>
                <apply>
                  <times/>
                  <ci> kex_GTP </ci>
                  <apply>
                    <plus/>
                    <ci> RGS_T </ci>
                    <ci> RShGS_T </ci>
                  </apply>
                </apply>
              </apply>
              <ci> RasD </ci>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="hydrolysis" reversible="false">
        <listOfReactants>
          <speciesReference species="RasT" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="RasD" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/>
              <ci> cell </ci>
              <ci> k_hydrolysis </ci>
              <ci> RasT </ci>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
    </listOfReactions>
  </model>
</sbml>
