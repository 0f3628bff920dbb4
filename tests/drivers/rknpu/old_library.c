int rknn_matmul_create(void);

int rknn_matmul_create(void) {
    return 0;
}
