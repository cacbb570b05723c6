// Machine: quantum, 1 bit, target-independent phases. Form: resolved. Input: x = 1.
// For x = 0, leave out everything from the barrier to the last measurement.
// The target-independent rule is phi_k = pi p_k.
// theta_k = 2 acos(sqrt(p_k)), where the preference p_k is the chance that gate k leaves the bit alone.
// phi_k is the phase of gate k, in radians.
OPENQASM 3.0;
include "stdgates.inc";
input float[64] phi_0;
input float[64] phi_1;
input float[64] theta_0;
input float[64] theta_1;
bit[1] y_0;
qubit[1] work;
U(theta_0, -phi_0, pi + phi_0) work[0];
barrier work[0];
U(theta_1, -phi_1, pi + phi_1) work[0];
y_0[0] = measure work[0];
