// Machine: quantum, 1 bit, free phases. Form: dynamic. Input: x = 1.
// For x = 0, leave out the x gate on the source qubit.
// theta_k = 2 acos(sqrt(p_k)), where the preference p_k is the chance that gate k leaves the bit alone.
// phi_k is the phase of gate k, in radians.
OPENQASM 3.0;
include "stdgates.inc";
input float[64] phi_0;
input float[64] phi_1;
input float[64] theta_0;
input float[64] theta_1;
bit[1] inputs;
bit[1] y_0;
qubit[1] work;
qubit[1] source;
x source[0];
inputs[0] = measure source[0];
U(theta_0, -phi_0, pi + phi_0) work[0];
if (inputs[0]) {
  U(theta_1, -phi_1, pi + phi_1) work[0];
}
y_0[0] = measure work[0];
