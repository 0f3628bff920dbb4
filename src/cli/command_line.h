// What a page that is made to be shared may say of the user's command. Both give a string for
// free(), or NULL.
#ifndef RIG_CLI_COMMAND_LINE_H
#define RIG_CLI_COMMAND_LINE_H

// Options, plain values and the names of files. Folders are left out, and "..." stands for any
// other value, and for what looks like a secret.
char *rig_describe_command(char *const *words);

// From llama.cpp's and whisper.cpp's options, or else the first file that looks like one.
char *rig_find_model(char *const *words);

#endif
