// lookup addresses|srv NAME, through the C library: glibc or musl.
#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <netdb.h>
#include <resolv.h>
#include <stdio.h>
#include <string.h>

static int addresses(const char *name) {
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
  if (getaddrinfo(name, NULL, &hints, &found) != 0)
    return 1;
  for (struct addrinfo *each = found; each; each = each->ai_next) {
    char text[INET6_ADDRSTRLEN];
    if (getnameinfo(each->ai_addr, each->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST) != 0)
      return 1;
    puts(text);
  }
  freeaddrinfo(found);
  return 0;
}

static int srv(const char *name) {
  static unsigned char reply[NS_MAXMSG];
  ns_msg message;
  int length = res_query(name, ns_c_in, ns_t_srv, reply, sizeof reply);
  if (length < 0 || ns_initparse(reply, length, &message) != 0)
    return 1;
  for (int i = 0; i < ns_msg_count(message, ns_s_an); i++) {
    ns_rr record;
    char target[NS_MAXDNAME];
    if (ns_parserr(&message, ns_s_an, i, &record) != 0)
      return 1;
    const unsigned char *port = ns_rr_rdata(record) + 2 * NS_INT16SZ;
    if (dn_expand(reply, reply + length, port + NS_INT16SZ, target, sizeof target) < 0)
      return 1;
    printf("%s:%u\n", target, ns_get16(port));
  }
  return 0;
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  return strcmp(argv[1], "srv") == 0 ? srv(argv[2]) : addresses(argv[2]);
}
