// Machine: quantum, 1 bit, Δ = 0. Form: resolved. Input: x = 1.
// For x = 0, leave out everything from the barrier to the last measurement.
// theta_k = 2 acos(sqrt(p_k)), where the preference p_k is the chance that gate k leaves the bit alone.
OPENQASM 3.0;
include "stdgates.inc";
input float[64] theta_0;
input float[64] theta_1;
bit[1] y_0;
qubit[1] work;
U(theta_0, 0, pi) work[0];
barrier work[0];
U(theta_1, 0, pi) work[0];
y_0[0] = measure work[0];
