#!/usr/bin/env escript
%%! +S 1 +sbwt none +Q 1024

%% Stands in for an application. It finds its peers as libcluster's DNSSRV strategy does: it polls the Service's SRV
%% records, connects to every target and leaves those that are no longer listed.
-module(mesh).
-export([main/1]).

-define(POLL_MS, 1000).

-spec main([string()]) -> no_return().
main([]) ->
    ok = net_kernel:monitor_nodes(true),
    _ = [self() ! {nodeup, Early} || Early <- nodes()],
    self() ! poll,
    loop(os:getenv("SERVICE", "mesh") ++ ".", []).

-spec loop(string(), [node()]) -> no_return().
loop(Service, Known) ->
    receive
        poll ->
            Listed = listed(Service),
            lists:foreach(fun erlang:disconnect_node/1, Known -- Listed),
            lists:foreach(fun net_kernel:connect_node/1, Listed -- [node() | nodes()]),
            _ = erlang:send_after(?POLL_MS, self(), poll),
            loop(Service, Listed);
        {Change, Node} ->
            io:format("~s ~s~n", [Change, Node]),
            loop(Service, Known)
    end.

-spec listed(string()) -> [node()].
listed(Service) ->
    Records = inet_res:lookup(Service, in, srv),
    lists:usort([list_to_atom("app@" ++ Target) || {_Priority, _Weight, _Port, Target} <- Records]).
