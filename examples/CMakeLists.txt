add_executable(example-feed-forward feed_forward.c)
target_link_libraries(example-feed-forward PRIVATE outrigger m)
