add_executable(example-feed-forward feed_forward.c)
target_link_libraries(example-feed-forward PRIVATE outrigger m)

add_executable(example-resnet18 resnet18.c ppm.c safetensors.c)
target_link_libraries(example-resnet18 PRIVATE outrigger)

add_library(example-driver MODULE driver/driver.c)
add_library(example-matmul MODULE driver/matmul.c)
add_library(example-transformer MODULE driver/transformer.c)
target_link_libraries(example-transformer PRIVATE m)
