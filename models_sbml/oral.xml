<?xml version="1.0" encoding="UTF-8"?>
<!-- Created by libAntimony version v3.3.0 with libSBML version 5.21.2. -->
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">
  <model metaid="oral" id="oral">
    <listOfParameters>
      <parameter id="Gut" value="0" constant="false"/>
      <parameter id="ka" value="1" constant="true"/>
      <parameter id="Body" value="0" constant="false"/>
      <parameter id="CL" value="2" constant="true"/>
      <parameter id="V" value="50" constant="true"/>
      <parameter id="C" constant="false"/>
      <parameter id="WT" value="70" constant="true"/>
    </listOfParameters>
    <listOfRules>
      <rateRule variable="Gut">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <times/>
            <apply>
              <minus/>
              <ci> ka </ci>
            </apply>
            <ci> Gut </ci>
          </apply>
        </math>
      </rateRule>
      <rateRule variable="Body">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <minus/>
            <apply>
              <times/>
              <ci> ka </ci>
              <ci> Gut </ci>
            </apply>
            <apply>
              <times/>
              <apply>
                <divide/>
                <ci> CL </ci>
                <ci> V </ci>
              </apply>
              <ci> Body </ci>
            </apply>
          </apply>
        </math>
      </rateRule>
      <assignmentRule variable="C">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <divide/>
            <ci> Body </ci>
            <apply>
              <divide/>
              <apply>
                <times/>
                <ci> V </ci>
                <ci> WT </ci>
              </apply>
              <cn type="integer"> 70 </cn>
            </apply>
          </apply>
        </math>
      </assignmentRule>
    </listOfRules>
  </model>
</sbml>
