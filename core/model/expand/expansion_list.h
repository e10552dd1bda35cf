/* Every expansion, sorted. QS_EXPANSION(name) stands for `const QsExpansion qs_expansion_name`,
 * which its family's file defines. */
QS_EXPANSION(gather_block_quantized)
QS_EXPANSION(mat_mul_n_bits)
