// Machine: classical, 1 bit. Form: measured. Input: x = 1.
// For x = 0, leave out the first measurement and the second U.
// theta_k = 2 acos(sqrt(p_k)), where the preference p_k is the chance that gate k leaves the bit alone.
OPENQASM 3.0;
include "stdgates.inc";
input float[64] theta_0;
input float[64] theta_1;
bit[1] between;
bit[1] y_0;
qubit[1] work;
U(theta_0, 0, pi) work[0];
between[0] = measure work[0];
U(theta_1, 0, pi) work[0];
y_0[0] = measure work[0];
