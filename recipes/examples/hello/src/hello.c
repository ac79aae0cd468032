/* Greets, and shows which zlib it loaded. */
#include <stdio.h>
#include <zlib.h>

int main(void) {
    printf("%s from zlib %s\n", GREETING, zlibVersion());
    return 0;
}
