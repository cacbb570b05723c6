// Machine: quantum, 1 bit, Δ = 0, γ = 0.5. Form: dynamic. Input: x = 1.
// For x = 0, leave out the x gate on the source qubit.
// theta_k = 2 acos(sqrt(p_k)), where the preference p_k is the chance that gate k leaves the bit alone.
// Each ry, cz and reset of the spare qubit dephases the working qubit: a phase flip, drawn for each shot.
OPENQASM 3.0;
include "stdgates.inc";
input float[64] theta_0;
input float[64] theta_1;
bit[1] inputs;
bit[1] y_0;
qubit[1] work;
qubit[1] source;
qubit[1] spare;
x source[0];
inputs[0] = measure source[0];
U(theta_0, 0, pi) work[0];
ry(pi/3) spare[0];
cz spare[0], work[0];
reset spare[0];
if (inputs[0]) {
  U(theta_1, 0, pi) work[0];
  ry(pi/3) spare[0];
  cz spare[0], work[0];
  reset spare[0];
}
y_0[0] = measure work[0];
