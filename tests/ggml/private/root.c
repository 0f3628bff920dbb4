// Stands for a binding's module, which only brings other libraries in.
const int module_version = 1;
